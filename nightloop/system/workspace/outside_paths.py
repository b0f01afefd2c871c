"""Finds the folders outside the checkout that the project depends on by path, such as `../kit`."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from nightloop.system import manifests
from nightloop.system.python_editables import editables
from nightloop.system.sandbox import grants
from nightloop.system.workspace.user_checkout import Checkout

# These can name a folder too, though they list no packages to install.
_BUILD_FILES = ("go.work", "settings.gradle", "settings.gradle.kts", "CMakeLists.txt")
_LOCKS = manifests.LOCKS - {"requirements.txt"}  # They are long, and repeat what the manifests say.
# A version manager looks for these in each folder above the project.
_VERSION_FILES = (
    ".tool-versions",
    ".python-version",
    ".node-version",
    ".nvmrc",
    ".ruby-version",
    "rust-toolchain.toml",
)
_ARCHIVES = (".whl", ".tgz", ".tar.gz", ".zip", ".gem", ".jar")
_PATH = r"""(?:\.\./|/(?!/))"""
_QUOTED = re.compile(rf"""["'](?:[\w.-]+ @ )?(?:file:(?://)?|link:|portal:)?({_PATH}[^"'\n]*)""")
_BARE = re.compile(rf"""(?:^|[\s(>=]|file:(?://)?)({_PATH}[^\s"',;)<\[#]*)""", re.MULTILINE)
_MOST_PACKAGES = 200


def of(checkout: Checkout, env: Mapping[str, str]) -> list[Path]:
    top = checkout.repo.top
    found = [*_packages(checkout), *_linked_node_packages(checkout), *_python_packages(checkout, env)]
    above = (top / checkout.repo.prefix).parents
    found += [folder / name for folder in above for name in _VERSION_FILES if os.path.isfile(folder / name)]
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
                    found += [path, *_cargo_workspace_of(path)]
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


def _cargo_workspace_of(package: Path) -> list[Path]:
    """A crate takes its version and the like from the manifest of the workspace that it is in."""
    above = (folder / "Cargo.toml" for folder in package.parents) if (package / "Cargo.toml").is_file() else ()
    return [file for file in above if file.is_file()]


def _linked_node_packages(checkout: Checkout) -> Iterator[Path]:
    """Those that the user has put in with `npm link`."""
    for folder in (checkout.repo.top / path for path in checkout.packages if path.endswith("node_modules")):
        for link in filter(Path.is_symlink, (*folder.glob("*"), *folder.glob("@*/*"))):
            if not link.resolve().is_relative_to(checkout.repo.top) and (link / "package.json").is_file():
                yield from (Path(os.path.normpath(link.parent / link.readlink())), link.resolve())


def _python_packages(checkout: Checkout, env: Mapping[str, str]) -> Iterator[Path]:
    """Those that the user has installed with `pip install -e`, and the Pythons of the project's own environments."""
    repo = checkout.repo
    for venv in (*(repo.top / path for path in checkout.venvs), *map(Path, filter(None, [env.get("VIRTUAL_ENV")]))):
        yield from (venv / "bin/python", *editables(venv))
    # Other projects share a global or conda Python, so there it takes an import to make one a dependency.
    python = shutil.which("python3", path=env.get("PATH", "")) or "/"
    shared = [Path.home() / ".local", Path(python).parent.parent, *Path(python).parent.parent.glob("versions/*")]
    for path in dict.fromkeys(path for prefix in shared for path in editables(prefix)):
        if not path.is_relative_to(repo.top) and _is_imported(checkout, path):
            yield path


def _is_imported(checkout: Checkout, path: Path) -> bool:
    """`path` is a module, a package, or a folder of those."""
    is_a_folder_of_them = path.is_dir() and not (path / "__init__.py").exists()
    modules = [*path.glob("*.py"), *(it.parent for it in path.glob("*/__init__.py"))] if is_a_folder_of_them else [path]
    names = {module.stem for module in modules if module.stem.isidentifier()} - {"setup", "conftest", "tests", "test"}
    imports = rf"^ *(import|from) +({'|'.join(names)})([ .,]|$)"
    return (
        bool(names) and checkout.repo.bare.attempt("grep", "-q", "-E", imports, checkout.head, "--", "*.py").code == 0
    )
