"""Read-only views of a project. The files here gather the facts, and each folder shows them in one format."""
