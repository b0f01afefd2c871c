"""Runs the project's own commands: each task's verify, and the project check."""
