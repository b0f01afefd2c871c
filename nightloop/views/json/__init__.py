"""Views in JSON, which are safe to share."""
