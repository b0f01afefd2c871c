"""What a project keeps in `.loop-agent/`."""
