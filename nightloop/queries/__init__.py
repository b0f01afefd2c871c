"""Facts that are worked out from the state and from git. The scheduler and the views ask the same code."""
