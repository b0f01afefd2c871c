"""The small, versioned JSON files that only Nightloop writes."""

import json
from pathlib import Path
from typing import Any

from nightloop.errors import UserError

VERSION = 1


def load(path: Path) -> dict[str, Any]:
    """Empty if the file is missing, or has no version, as LoopDex's have not."""
    try:
        data = dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}). Move it away; landed work is safe in git.") from error
    version = data.pop("version", None)
    if version not in (None, VERSION):
        raise UserError(f"{path} was written by a newer Nightloop (format {version}). Upgrade this one.")
    return data if version else {}


def dump(data: dict[str, Any]) -> str:
    return json.dumps({"version": VERSION, **data}, default=vars) + "\n"
