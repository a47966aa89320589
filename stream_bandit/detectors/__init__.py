"""Change tests, shared by the policies and usable alone."""
