"""The task list and its edits."""
