"""GitHub, through the user's own `gh`: pushing a branch, its pull request, and the work that is asked for there."""

LONGEST_BODY = 65_536  # GitHub refuses a pull request whose description has more characters.
