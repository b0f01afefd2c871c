"""Agent CLIs."""
