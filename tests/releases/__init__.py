"""State that each release stored, and what that release did when it resumed from it.

`record.py` adds a directory for a release. Never record an existing directory again with later
code. The recorder and the tests share the `resume_*` functions, so their seeds are fixed for good.
"""
