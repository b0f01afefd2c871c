"""One of the user's Python environments, and what is installed in it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from nightloop.system.python_editables import EDITABLE
from nightloop.system.workspace.user_checkout import fingerprint


@dataclass(frozen=True)
class Interpreter:
    executable: str
    prefix: str
    base_prefix: str  # Of the Python that a virtual environment was made from.
    sites: list[str]  # its site-packages folders
    scripts: list[str]  # its folders of commands

    @property
    def virtual(self) -> bool:
        return self.prefix != self.base_prefix

    def entries(self) -> Iterator[Path]:
        """Yields the contents of its site-packages folders. If a name occurs twice, the one in use comes last."""
        return (entry for site in reversed(self.sites) for entry in sorted(Path(site).glob("*")))

    def editables(self) -> dict[str, str]:
        """The files through which it can import code from elsewhere, with their text."""
        found = (entry for entry in self.entries() if EDITABLE.fullmatch(entry.name) and entry.is_file())
        return {str(entry): os.fsdecode(entry.read_bytes()) for entry in found}

    def copied_from(self, folder: Path) -> list[Path]:
        """The folders in `folder` that packages were installed from without `-e`."""
        copies = []
        for entry in self.entries():
            with suppress(OSError, ValueError):
                origin = json.loads((entry / "direct_url.json").read_bytes()) if entry.suffix == ".dist-info" else {}
                source = Path(unquote(origin.get("url", "").removeprefix("file://")))
                if "dir_info" in origin and not origin["dir_info"].get("editable") and source.is_relative_to(folder):
                    copies.append(source)
        return copies

    def installed(self) -> set[str]:
        kinds = (".dist-info", ".egg-info", ".egg-link")
        return {canonical(entry.stem.partition("-")[0]) for entry in self.entries() if entry.suffix in kinds}

    def digest(self) -> str:
        """Returns a value that changes when a package is installed or removed."""
        names = [entry.name for entry in self.entries() if entry.name != "__pycache__"]
        return fingerprint((self.executable, names, self.editables()))


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
