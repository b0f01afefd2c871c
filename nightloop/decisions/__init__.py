"""What the user can decide: retry, answer, accept, skip, undo, restore, pause, resume and stop."""
