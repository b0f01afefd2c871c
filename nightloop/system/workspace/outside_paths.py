"""Finds the folders outside the checkout that the project depends on by path, such as `../kit`."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from nightloop.system import manifests
from nightloop.system.sandbox import grants
from nightloop.system.workspace.interpreter import EDITABLE
from nightloop.system.workspace.user_checkout import Checkout

# These can name a folder too, though they list no packages to install.
_BUILD_FILES = ("go.work", "settings.gradle", "settings.gradle.kts", "CMakeLists.txt")
_LOCKS = manifests.LOCKS - {"requirements.txt"}  # They are long, and repeat what the manifests say.
_ARCHIVES = (".whl", ".tgz", ".tar.gz", ".zip", ".gem", ".jar")
_PATH = r"""(?:\.\./|/(?!/))"""
_QUOTED = re.compile(rf"""["'](?:[\w.-]+ @ )?(?:file:(?://)?|link:|portal:)?({_PATH}[^"'\n]*)""")
_BARE = re.compile(rf"""(?:^|[\s(>=]|file:(?://)?)({_PATH}[^\s"',;)<\[#]*)""", re.MULTILINE)
_MOST_PACKAGES = 200


def of(checkout: Checkout, env: Mapping[str, str]) -> list[Path]:
    top = checkout.repo.top
    venvs = [*(top / path for path in checkout.venvs), *map(Path, filter(None, [env.get("VIRTUAL_ENV")]))]
    found = [*_packages(checkout), *(path for venv in venvs for path in (venv / "bin/python", *_editables(venv)))]
    return [path for path in found if not (grants.is_too_wide(path) or top.is_relative_to(path))]


def _packages(checkout: Checkout) -> list[Path]:
    """Those that the committed manifests name, and those that these name in turn."""
    repo = checkout.repo
    names = [path for path in checkout.at_start.manifests if os.path.basename(path) not in _LOCKS]
    names += [repo.prefix + name for name in _BUILD_FILES if repo.resolve(f"{checkout.head}:{repo.prefix}{name}")]
    if not names:
        return []
    search = ("--literal-pathspecs", "grep", "-z", "-I", "-F", "-e", "/", checkout.head, "--", *names[:5000])
    lines = (line.partition("\0") for line in repo.bare.attempt(*search).out.split("\n") if line)
    waiting = [((repo.top / name.partition(":")[2]).parent, text) for name, _, text in lines]
    found: list[Path] = []
    for folder, text in waiting:
        for path in _named_in(text, folder):
            if path not in found and len(found) < _MOST_PACKAGES and not path.is_relative_to(repo.top):
                inner = _manifests_in(path)
                if inner or path.name.endswith(_ARCHIVES):  # A folder of anything else is no dependency.
                    found.append(path)
                    waiting += [(file.parent, file.read_text(errors="replace")) for file in inner]
    return found


def _named_in(text: str, folder: Path) -> Iterator[Path]:
    for name in (*_QUOTED.findall(text), *_BARE.findall(text)):
        if os.path.exists(path := Path(os.path.normpath(folder / name))):
            yield path


def _manifests_in(path: Path) -> list[Path]:
    with suppress(OSError):
        files = (file for file in (path.iterdir() if path.is_dir() else [path]) if file.name not in _LOCKS)
        wanted = (file for file in files if manifests.declares_dependencies(file.name) or file.name in _BUILD_FILES)
        return [file for file in wanted if file.is_file() and os.access(file, os.R_OK)]
    return []


def _editables(venv: Path) -> Iterator[Path]:
    """The folders that the user has installed into the project's own environment with `pip install -e`."""
    for file in venv.glob("lib/*/site-packages/*"):
        if EDITABLE.fullmatch(file.name) and file.is_file():
            text = os.fsdecode(file.read_bytes())
            names = [*text.splitlines(), *_QUOTED.findall(text)]
            yield from (Path(name) for name in names if re.match("/[^/]+/", name) and os.path.exists(name))
