"""What a workspace gets from the user's machine for a commit, and how each part is made."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nightloop.errors import UserError
from nightloop.system import files
from nightloop.system.workspace import mirror, patterns, python, submodules, worktreeinclude
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.installers import ASIDE, is_python
from nightloop.system.workspace.interpreter import Interpreter
from nightloop.system.workspace.user_checkout import Listing

SPARE_VENV = ".venv-active"


@dataclass(frozen=True)
class Supply:
    origin: str  # differs when what it is made from has changed
    make: Callable[[Path, int], int | None]  # given its place, and what it returned the last time


class Supplies:
    def __init__(self, site: WorkspaceConfig, root: Path, commit: str, found: Listing) -> None:
        self._site, self._root = site, root
        self.parts: dict[str, Supply] = {}
        self.layers: dict[str, Interpreter] = {}  # each virtual environment here, and the user's below it
        self.venv = ""  # the one that goes on PATH
        top, checkout = site.repo.top, site.checkout
        self._choose_layers(found)
        offered = {path: Supply(below.digest(), partial(self._layer, below)) for path, below in self.layers.items()}
        for path, sample in checkout.substitutes.items():
            if blob := site.repo.resolve(f"{commit}:{sample}"):
                offered[path] = Supply(blob, partial(self._substitute, blob))
        for path in checkout.copied:
            if path not in checkout.packages or (root / path.partition("/.yarn")[0]).parent.is_dir():
                offered[path] = Supply(checkout.digest(top / path), partial(self._copy, top / path))
        for path, pinned in found.submodules.items():
            origin = f"{pinned} {submodules.initialised(top / path)}"
            self.parts[path] = Supply(origin, partial(self._submodule, top / path, pinned))
        for path, supply in sorted(offered.items()):
            taken = any(patterns.within(path, other) for other in self.parts)
            if not (taken or site.repo.resolve(f"{commit}:{path}")) and reachable(root, path):
                self.parts[path] = supply

    def _choose_layers(self, found: Listing) -> None:
        site, checkout = self._site, self._site.checkout
        active = Path(site.env["VIRTUAL_ENV"]).resolve() if site.env.get("VIRTUAL_ENV") else None
        for path in checkout.venvs:
            if (self._root / path).parent.is_dir() and (below := python.find(site, site.repo.top / path)):
                self.layers[path] = below
        same = [path for path in self.layers if (site.repo.top / path).resolve() == active]
        above = [path for path in self.layers if patterns.within(checkout.project, os.path.dirname(path))]
        above.sort(key=lambda path: (-path.count("/"), os.path.basename(path) not in (".venv", "venv")))
        if same or (above and not active):
            self.venv = (same or above)[0]
            return
        declared = [path for path in found.manifests if is_python(path) and checkout.near(path)]
        served = [*map(os.path.dirname, self.layers), *(site.repo.prefix + name for name in ASIDE)]
        unserved = any(not any(patterns.within(path, folder) for folder in served) for path in declared)
        below = python.find(site, active) if declared or active or site.env.get("CONDA_PREFIX") else None
        if below and (
            unserved or (active and (declared or not site.sandbox.confined)) or self._imports_checkout(below)
        ):
            usual = site.repo.prefix + ".venv"
            # A set-up command may make `.venv` itself, and some tools refuse to replace one.
            self.venv = site.repo.prefix + SPARE_VENV if site.setup or usual in self.layers else usual
            self.layers[self.venv] = below

    def _imports_checkout(self, below: Interpreter) -> bool:
        return any(self._site.checkout.relocate(text, self._root) != text for text in below.editables().values())

    def _layer(self, below: Interpreter, target: Path, _: int) -> None:
        files.remove(target)
        if not python.layer(self._site, below, target, self._root):
            raise UserError(f"`{below.executable} -m venv --without-pip` fails. Install that Python's venv module.")

    def _substitute(self, blob: str, target: Path, _: int) -> None:
        files.remove(target)
        target.write_bytes(os.fsencode(self._site.repo.git.attempt("cat-file", "blob", blob).out))

    def _submodule(self, source: Path, commit: str, target: Path, _: int) -> None:
        files.remove(target)
        submodules.export(self._site, source, commit, target)

    def _copy(self, source: Path, target: Path, since: int) -> int:
        real = source.resolve()

        def relink(link: str) -> str:
            text = os.readlink(link)
            points_at = Path(os.path.normpath(os.path.join(os.path.dirname(link), text)))
            if points_at.is_relative_to(real):
                return os.path.relpath(points_at, os.path.dirname(link))
            return self._site.checkout.relocate(str(points_at), self._root)

        try:
            return mirror.mirror(real, target, since, relink)
        except (PermissionError, FileNotFoundError) as error:
            raise UserError(
                f"Cannot copy {error.filename} to a workspace: {error.strerror}. "
                f"Make it readable, or take it out of {worktreeinclude.NAME}."
            ) from error


def reachable(root: Path, path: str) -> bool:
    """False if the way to `path` leads through a link or a file. The runner writes there with no sandbox."""
    folders = (root / folder for folder in Path(path).parents[:-1])
    return not any(folder.is_symlink() or folder.is_file() for folder in folders)
