"""The words that mark a name as a secret's. They are not in `secrets`, since `status` cannot afford to import that."""

SECRET_WORD = r"secret|token|passw(?:or)?d|passphrase|credential|webhook|(?:api|access|private|auth|secret)[_-]?key"
SHORTEST_IN_REPORTS = 8  # Characters of a value. No agent reads a report, so it can hide more than a run does.
