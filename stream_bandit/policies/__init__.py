"""Bandit policies, one per module, and the code that they share. `registry` lists them."""
