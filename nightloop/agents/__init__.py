"""Calls agents for the stages of a task: prompts, the choice of CLI, and usage limits."""
