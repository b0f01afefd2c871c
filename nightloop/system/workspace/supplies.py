"""What a workspace gets from the user's machine for a commit, and how each part is made."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nightloop.errors import UserError
from nightloop.system import files
from nightloop.system.manifests import BUILD_FOLDERS
from nightloop.system.workspace import layered_venv, mirror, patterns, submodules, worktreeinclude
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.installers.common import AUXILIARY_FOLDERS
from nightloop.system.workspace.installers.python import is_python
from nightloop.system.workspace.interpreter import Interpreter
from nightloop.system.workspace.placement import Placement
from nightloop.system.workspace.user_checkout import Listing, beside_manifests

SPARE_VENV = ".venv-active"


@dataclass(frozen=True)
class Supply:
    """One path that a workspace is given, such as a copy of `node_modules`, a virtual environment or a submodule."""

    origin: str  # a value that changes when the supply's source does
    make: Callable[[Path, int], int | None]  # takes the target path, and what it returned the last time


class Supplies:
    """Chooses the supplies for one commit. `parts` holds them by path."""

    def __init__(self, config: WorkspaceConfig, place: Placement, commit: str, listed: Listing) -> None:
        self._config, self._place, self._root = config, place, place.root
        root = place.root
        self.parts: dict[str, Supply] = {}
        # the path of each virtual environment here, and the user's Python that it is layered on
        self.layers: dict[str, Interpreter] = {}
        self.venv = ""  # the virtual environment that goes on PATH
        top, checkout = config.repo.top, config.checkout
        self._choose_layers(listed)
        offered = {path: Supply(base.digest(), partial(self._layer, base)) for path, base in self.layers.items()}
        for path, sample in checkout.substitutes.items():
            if blob := config.repo.resolve(f"{commit}:{sample}"):
                offered[path] = Supply(blob, partial(self._substitute, blob))
        made = {*checkout.packages, *beside_manifests(listed, BUILD_FOLDERS)} if config.is_fresh else set()
        for path in (path for path in checkout.copied if not any(patterns.within(path, it) for it in made)):
            # A folder of packages is copied only if the commit has the folder that it belongs in.
            if path not in checkout.packages or (root / path.partition("/.yarn")[0]).parent.is_dir():
                offered[path] = Supply(checkout.digest(top / path), partial(self._copy, top / path))
        self.shown = self._choose_shown()  # Parts of the checkout that commands see as they are.
        if place.covers_checkout:
            offered |= {path: Supply("mount point", partial(self._mount_point, top / path)) for path in self.shown}
        for path, pinned in listed.submodules.items():
            origin = f"{pinned} {submodules.initialised(top / path)}"
            self.parts[path] = Supply(origin, partial(self._submodule, top / path, pinned))
        for path, supply in sorted(offered.items()):
            taken = any(patterns.within(path, other) for other in self.parts)
            if not (taken or config.repo.resolve(f"{commit}:{path}")) and patterns.reachable(root, path):
                self.parts[path] = supply
        if place.covers_checkout:
            self.shown = [path for path in self.shown if path in self.parts]

    def _choose_shown(self) -> list[str]:
        """The paths in the checkout that the user's settings grant, and a whole Python that is installed there."""
        config, top = self._config, self._config.repo.top
        pythons = [*(base.base_prefix for base in self.layers.values()), config.env.get("CONDA_PREFIX", "/")]
        paths = map(Path.resolve, (*config.sandbox.readable, *config.sandbox.writable, *map(Path, pythons)))
        inside = (str(path.relative_to(top)) for path in paths if top in path.parents and path.exists())
        return [path for path in inside if ".git" not in path.split("/")]

    def _choose_layers(self, listed: Listing) -> None:
        """Gives each virtual environment in the checkout a layer, and chooses the one that goes on PATH."""
        config, checkout = self._config, self._config.checkout
        active = Path(config.env["VIRTUAL_ENV"]).resolve() if config.env.get("VIRTUAL_ENV") else None
        for path in checkout.venvs:
            if (self._root / path).parent.is_dir() and (base := layered_venv.find(config, config.repo.top / path)):
                self.layers[path] = base
        activated = [path for path in self.layers if (config.repo.top / path).resolve() == active]
        # Of those in the project's folder or above it, the nearest comes first, and then one with a usual name.
        enclosing = [path for path in self.layers if patterns.within(checkout.project, os.path.dirname(path))]
        enclosing.sort(key=lambda path: (-path.count("/"), os.path.basename(path) not in (".venv", "venv")))
        if activated:
            self.venv = activated[0]
        elif enclosing and not active:
            self.venv = enclosing[0]
        else:
            self._add_outside_layer(listed, active)

    def _add_outside_layer(self, listed: Listing, active: Path | None) -> None:
        """Adds a layer on the activated, conda or global Python, if the project needs one."""
        config, checkout = self._config, self._config.checkout
        manifests = [path for path in listed.manifests if is_python(path) and checkout.is_relevant(path)]
        if not manifests and not self.layers:  # The task that writes the first manifest must be able to install too.
            manifests = [config.repo.prefix + path for path in config.planned_files() if is_python(path)]
        if not (manifests or active or config.env.get("CONDA_PREFIX")):
            return
        base = layered_venv.find(config, active)
        if not base:
            return
        # A manifest needs no further layer if its folder has one, or if it is in a folder such as `docs`.
        covered = [*map(os.path.dirname, self.layers), *(config.repo.prefix + name for name in AUXILIARY_FOLDERS)]
        uncovered = [path for path in manifests if not any(patterns.within(path, folder) for folder in covered)]
        # Without the sandbox, only a layer keeps new installs out of the user's activated environment.
        needed_for_active = active is not None and (bool(manifests) or not config.sandbox.confined)
        if uncovered or needed_for_active or self._imports_checkout(base):
            usual = config.repo.prefix + ".venv"
            # A set-up command may make `.venv` itself, and some tools refuse to replace one.
            self.venv = config.repo.prefix + SPARE_VENV if config.setup or usual in self.layers else usual
            self.layers[self.venv] = base

    def _imports_checkout(self, base: Interpreter) -> bool:
        """Whether that Python has an editable install that leads into the user's checkout."""
        return any(
            self._config.checkout.relocate(text, self._place.seen_root) != text for text in base.editables().values()
        )

    def _layer(self, base: Interpreter, target: Path, _: int) -> None:
        files.remove(target)
        if not layered_venv.layer(self._config, base, target, self._place):
            raise UserError(f"`{base.executable} -m venv --without-pip` fails. Install that Python's venv module.")

    def _mount_point(self, source: Path, target: Path, _: int) -> None:
        files.remove(target)
        if source.is_dir():
            target.mkdir()
        else:
            target.touch()

    def _substitute(self, blob: str, target: Path, _: int) -> None:
        files.remove(target)
        target.write_bytes(os.fsencode(self._config.repo.git.attempt("cat-file", "blob", blob).out))

    def _submodule(self, source: Path, commit: str, target: Path, _: int) -> None:
        files.remove(target)
        submodules.export(self._config, source, commit, target)

    def _copy(self, source: Path, target: Path, since: int) -> int:
        real = source.resolve()

        def relink(link: str, status: os.stat_result) -> str:
            if not (text := mirror.same_links(link, status)):
                return ""
            points_at = Path(os.path.normpath(os.path.join(os.path.dirname(link), text)))
            if points_at.is_relative_to(real):
                return os.path.relpath(points_at, os.path.dirname(link))
            return self._config.checkout.relocate(str(points_at), self._place.seen_root)

        try:
            return mirror.mirror(real, target, since, relink)
        except (PermissionError, FileNotFoundError) as error:
            raise UserError(
                f"Cannot copy {error.filename} to a workspace: {error.strerror}. "
                f"Make it readable, or take it out of {worktreeinclude.NAME}."
            ) from error
