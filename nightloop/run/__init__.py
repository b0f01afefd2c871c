"""A whole run: preflight, recovery, the scheduler and the exit code."""
