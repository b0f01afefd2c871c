"""Nightloop: works through a backlog with a coding agent, and lands only what was checked."""

__version__ = "0.1.0"
