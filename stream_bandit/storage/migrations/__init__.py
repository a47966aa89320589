"""One module for each released format, which converts its documents to the next format.

A migration handles lists, dicts and scalars, and imports no schema: schemas keep changing.
"""
