"""A file a format. Each has what `importers.Format` lists."""
