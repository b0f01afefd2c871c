"""Where `gh` keeps the user's GitHub tokens, if it has no keyring."""

import os
from pathlib import Path


def file() -> Path:
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("GH_CONFIG_DIR") or settings / "gh").absolute() / "hosts.yml"


def is_at(path: Path) -> bool:
    """Whether the path is that file or its folder."""
    return os.path.realpath(path) in map(os.path.realpath, (file(), file().parent))
