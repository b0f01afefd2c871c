"""Read-only views of a project, all from one summary."""
