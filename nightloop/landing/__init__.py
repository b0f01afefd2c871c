"""Takes a change that has passed its checks to the user's branch."""
