"""Views in Markdown."""
