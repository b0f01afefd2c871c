"""Improves a number with the same attempt as a task, and one more gate: a comparable measurement."""
