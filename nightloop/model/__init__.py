"""The types that the other packages share. Nothing here reads a file or starts a process."""
