"""Finds the programs behind PATH, with the libraries that each needs, wherever the user has installed them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from nightloop.system.sandbox import grants, system_paths
from nightloop.system.sandbox.policy import Policy

_PROGRAM_FOLDERS = ("bin", "sbin", "condabin", "shims")
_MARKS_OF_AN_INSTALLATION = ("lib", "lib64", "libexec", "share", "pyvenv.cfg", "conda-meta")
# These are git checkouts too. Of any other, which is one of the user's projects, only what its programs load is shown.
_MARKS_OF_A_VERSION_MANAGER = ("shims", "versions", "installs", "Cellar")
_LOADED_BY_PROGRAMS = ("lib", "libexec", "share")
_HOLD_APPLICATIONS = (".local/share", ".local/lib", ".local/opt")
# A launcher finds these by itself, so no link leads to them.
_IN_HOME = """
    .rustup .volta .local/lib .local/libexec Library/Python .gem .local/share/gem .sdkman/candidates .gradle/jdks .jdks
    .dotnet .mix .hex .ghcup .opam .local/share/mise .local/state/mise .asdf .local/share/pnpm/global
    .local/share/pnpm/.tools
"""
_VARIABLES = re.compile(
    r"(?:JAVA|JDK|MAVEN|M2|GRADLE|RUSTUP|VOLTA|GEM|ANDROID|ANDROID_NDK|CUDA)_HOME|(?:PYENV|RBENV|DOTNET|VCPKG)_ROOT"
    r"|GOROOT|ANDROID_SDK_ROOT|(?:ASDF|MISE)_DATA_DIR|VIRTUAL_ENV|CONDA_PREFIX|UV_PYTHON|PYTHONHOME|CC|CXX"
    r"|(?:PYTHON|CLASS|C|NODE_|GEM_|(?:DY)?LD_LIBRARY_|LIBRARY_|C(?:PLUS)?_INCLUDE_|PKG_CONFIG_|CMAKE_PREFIX_)PATH"
    r"|PERL5LIB|RUBYLIB|R_LIBS(?:_USER)?|CHROME_(?:BIN|PATH)|PUPPETEER_EXECUTABLE_PATH"
    r"|(?:PIP|UV)_(?:FIND_LINKS|CONSTRAINT|(?:EXTRA_)?INDEX_URL|DEFAULT_INDEX)|GOPROXY"
)
_CERTIFICATES = re.compile(
    r"\w*(?:CA_?CERTS?(?:_FILE)?|CA_BUNDLE|CA_?INFO|CAFILE|SSL_CERT_(?:FILE|DIR)|PIP_CERT)", re.I
)
_SCRIPT_BYTES = 4096
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}|~(?=/)")
_ABSOLUTE = re.compile(r"""(?:(?<=^#!)|(?<=\s)|(?<==))/[^\s"';:|&)]+|(?<=["'])/[^"'\n]+""")


def of(env: Mapping[str, str]) -> list[Path]:
    """The paths to show, for commands that run with this environment."""
    folders = [Path(entry) for entry in env.get("PATH", "").split(os.pathsep) if entry.startswith("/")]
    programs = [program for folder in folders for program in _entries(folder)]
    found = [*folders, *behind(programs)]
    real_folders = [Path(os.path.realpath(folder)) for folder in folders]
    found += [path for folder in real_folders for path in _installation(folder)]
    found += _version_managers(real_folders, env)
    found += [Path.home() / name for name in _IN_HOME.split()]
    for name, value in env.items():
        if _VARIABLES.fullmatch(name) or _CERTIFICATES.fullmatch(name):
            entries = re.split(r"[:,|]|\s+(?=/|\w+://)", value.replace("file://", ""))
            paths = [Path(entry) for entry in entries if re.match("/[^/]", entry)]
            found += [*paths, *behind(paths)]
    return _outermost(path for path in dict.fromkeys(found) if os.path.exists(path) and not grants.is_too_wide(path))


def behind(programs: Iterable[Path]) -> list[Path]:
    """What these programs need in order to start: the targets of links, and the programs that scripts hand over to."""
    found: dict[Path, None] = {}
    waiting = list(dict.fromkeys(map(str, programs)))
    seen = set(waiting)
    real_folder, installation = cache(os.path.realpath), cache(_installation)  # Most programs share a few folders.
    for program in waiting:
        if not (os.path.isfile(program) and os.access(program, os.X_OK)):
            continue
        folder, name = os.path.split(program)
        real = f"{real_folder(folder)}/{name}"
        following = []
        if os.path.islink(real):  # A virtual environment's Python is a link, and needs the folder that the link is in.
            following.append(os.path.normpath(os.path.join(real_folder(folder), os.readlink(real))))
        elif not system_paths.shows(real):
            following += _programs_named_in(real)
        if real != program and not system_paths.shows(program):
            found[Path(program)] = None  # The links on the way must be there too.
        if not system_paths.shows(real):
            whole = installation(Path(real_folder(folder)))
            found |= dict.fromkeys(whole or [_application(Path(real))])
        waiting += set(following) - seen
        seen.update(following)
    return list(found)


def _version_managers(on_path: Iterable[Path], env: Mapping[str, str]) -> list[Path]:
    """Those that have put a version on PATH and name their folder in a variable, as fnm and nvm do.

    A project may ask them for any other version.
    """
    managers = {above.parent for folder in on_path for above in folder.parents if above.name in grants.VERSION_FOLDERS}
    named = (Path(value) for name, value in env.items() if name.endswith(("_DIR", "_ROOT")) and value.startswith("/"))
    return [path for path in named if Path(os.path.realpath(path)) in managers]


def _outermost(paths: Iterable[Path]) -> list[Path]:
    """Leaves out each file whose folder is there too, unless it is a link, which may lead out of it."""
    by_name = {str(path): path for path in paths}
    is_covered = (os.path.dirname(name) in by_name and not os.path.islink(name) for name in by_name)
    return [path for path, covered in zip(by_name.values(), is_covered, strict=True) if not covered or path.is_dir()]


def _entries(folder: Path) -> Iterator[Path]:
    """The programs that may lead out of a folder. Those that a distribution installs never do."""
    if os.path.realpath(folder) not in ("/usr/bin", "/usr/sbin", "/bin", "/sbin") and not grants.is_too_wide(folder):
        with suppress(OSError):
            yield from folder.iterdir()


def _installation(folder: Path) -> list[Path]:
    """What holds the programs of `folder` together with their libraries. Empty if they are part of nothing larger."""
    if "node_modules" in folder.parts:
        return [Path(*folder.parts[: folder.parts.index("node_modules") + 1])]
    prefix = folder.parent

    def has(names: Iterable[str]) -> list[Path]:
        return [prefix / name for name in names if os.path.exists(prefix / name)]

    if folder.name not in _PROGRAM_FOLDERS or grants.is_too_wide(prefix):
        return []
    if has(_MARKS_OF_A_VERSION_MANAGER):
        return [prefix]
    if has([".git"]):
        return [folder, *has(_LOADED_BY_PROGRAMS)]
    return [prefix] if has(_MARKS_OF_AN_INSTALLATION) else []


def _application(program: Path) -> Path:
    """For a program that lies in no installation. A script among the user's documents is shown alone."""
    holders = (os.path.join(os.path.expanduser("~"), name, "") for name in _HOLD_APPLICATIONS)
    return program.parent if str(program.parent).startswith(tuple(holders)) else program


def _programs_named_in(script: str) -> list[str]:
    with suppress(OSError), open(script, "rb") as file:
        if (start := file.read(_SCRIPT_BYTES)).startswith(b"#!"):
            text = _HOME.sub(lambda _: os.path.expanduser("~"), os.fsdecode(start))
            return [path for path in _ABSOLUTE.findall(text) if "\0" not in path]
    return []


def granting(paths: Iterable[Path]) -> Policy:
    """Shows the paths, with what the programs among them need, and less the credentials that lie in them."""
    paths = list(paths)
    shown = tuple(dict.fromkeys([*paths, *behind(paths)]))
    return Policy(readable=shown, hidden=tuple(secret for path in shown for secret in grants.credentials_in(path)))
