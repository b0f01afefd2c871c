"""Visible mode: the agent in the user's own TUI makes the change, and the usual attempt judges and lands it."""
