"""Finds where the editable installs of a Python environment lead."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

EDITABLE = re.compile(r".*\.pth|.*\.egg-link|_.*editable.*\.py")  # The files through which it imports from elsewhere.
_QUOTED_PATH = re.compile(r"""["'](/[^"'\n]+)""")


def editables(prefix: Path) -> Iterator[Path]:
    """The modules and folders that the environment at `prefix` imports from outside itself."""
    for packages in prefix.glob("lib/*/site-packages"):
        with suppress(OSError):
            for name in filter(EDITABLE.fullmatch, os.listdir(packages)):
                text = os.fsdecode((packages / name).read_bytes())
                paths = (
                    path for path in (*text.splitlines(), *_QUOTED_PATH.findall(text)) if re.match("/[^/]+/", path)
                )
                # An import hook names a single module without its suffix.
                yield from (Path(it) for path in paths for it in (path, f"{path}.py") if os.path.exists(it))
