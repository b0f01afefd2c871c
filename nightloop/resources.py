"""Where the prompts and the guide are: inside the package in a wheel, at the top of a clone."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

AGENTS = _ROOT / "agents"
GUIDE = _ROOT / "backlog_guide.md"
