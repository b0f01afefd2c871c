"""Preparing a project, and the setup stage: agents draft tasks, and a person accepts them."""
