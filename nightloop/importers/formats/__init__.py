"""One module for each import format. Each defines what `importers.Format` lists."""
