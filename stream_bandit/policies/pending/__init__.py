"""Learning from pending choices, whose outcomes arrive late, out of order or never.

A table holds a bandit's choices in the order in which they were made. Those whose outcomes are
known, or no longer expected, are *released* to the policy in that order. The rest are the *window*:
censored observations, which adjust the policy's weights. docs/algorithms.md explains the model.
"""
