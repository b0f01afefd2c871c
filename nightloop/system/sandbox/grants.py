"""The limits on paths that are granted because something names them, such as PATH, a manifest or a command."""

import os
import re
import shlex
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from nightloop.system.sandbox import gh_sign_in, system_paths
from nightloop.system.secrets import patterns

VERSION_FOLDERS = ("versions", "node-versions", "installs", "candidates")  # Where a version manager installs.
# Each of these holds the files of many programs.
_SHARED_IN_HOME = (".local", ".local/share", ".local/state", ".config", ".cache", "Library/Application Support")
_SHARED_BY_VARIABLE = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR")
_SETTINGS_FILE = re.compile(r"\..+|.*(?:config|settings|\.conf|rc)(?:\.(?:json|toml|ya?ml|xml|ini))?|.+\.properties")
_LARGEST_SETTINGS = 100_000
_PATH = re.compile(r"(?<![\w.~/>-])(?<!> )(?:~|\.\.|(?=/))/[^\s\"'`;:,|&<>()]+")


def is_too_wide(path: Path) -> bool:
    """Whether the path is, or holds, a folder that is never shown whole: the home folder, or a shared one."""
    moved = tuple(filter(None, map(os.environ.get, _SHARED_BY_VARIABLE)))
    return os.path.realpath(path) in _wide_folders(os.path.expanduser("~"), moved)


@cache
def _wide_folders(home: str, moved: tuple[str, ...]) -> set[str]:
    shared = [*(f"{home}/{name}" for name in _SHARED_IN_HOME), *moved, "/tmp", "/var/tmp", "/var/run"]
    folders = [Path(os.path.realpath(folder)) for folder in (home, *shared)]
    return {str(path) for folder in folders for path in (folder, *folder.parents)}


def is_credential(path: Path) -> bool:
    is_named_so = patterns.is_credential_file(path.name)
    if not (is_named_so or _SETTINGS_FILE.fullmatch(path.name)):
        return False
    with suppress(OSError):
        if is_named_so:
            return not (path.is_file() and path.parent.name in ("bin", "sbin", "shims") and os.access(path, os.X_OK))
        if path.is_file() and path.stat().st_size < _LARGEST_SETTINGS:
            text = path.read_text(errors="replace")
            is_program = text.startswith("#!") or "\0" in text
            return not is_program and bool(patterns.without_credentials(text)[1])
    return False


@lru_cache(maxsize=256)
def credentials_in(folder: Path) -> tuple[Path, ...]:
    """The credentials that lie beside a toolchain or at the top of a project. They stay hidden when it is shown."""
    if system_paths.shows(str(folder)) or not os.path.isdir(folder):
        return ()
    candidates = [folder / ".git/config"]
    # A version may have the tool's name above it, or one more folder below it.
    versions = [path for name in VERSION_FOLDERS for depth in ("*", "*/*") for path in folder.glob(f"{name}/{depth}")]
    installations = [folder, *(path for path in versions if os.path.isdir(path / "bin"))]
    for place in (installation / name for installation in installations for name in ("", "etc", "conf")):
        with suppress(OSError):
            # A folder named `auth` or `token` is more likely to be code.
            candidates += [place / it.name for it in os.scandir(place) if it.name.startswith(".") or not it.is_dir()]
    return tuple(path for path in candidates if is_credential(path) and not path.is_symlink())


def paths_in(text: str, cwd: Path) -> list[Path]:
    """The existing files and folders that a shell command or its output names, by an absolute path, `~` or `..`."""
    text = re.sub(r"(?<=file:)//", "", os.path.expandvars(text))
    words = _PATH.findall(text)
    for line in text.splitlines():
        with suppress(ValueError):  # Only quotes tell where a path with a space ends.
            words += [word for word in shlex.split(line) if " " in word and word.startswith(("/", "~/", "../"))]
    paths = (Path(os.path.normpath(cwd / os.path.expanduser(word))) for word in words)
    outside_the_kernel = (path for path in dict.fromkeys(paths) if path.parts[1:2] not in (("proc",), ("dev",)))
    return [path for path in outside_the_kernel if os.path.isfile(path) or os.path.isdir(path)]


def named_by(command: str, cwd: Path) -> list[Path]:
    """What a command that the owner wrote or accepted may read because it names it."""
    return [
        path
        for path in paths_in(command, cwd)
        if len(path.parts) > 2
        and not (is_too_wide(path) or cwd.is_relative_to(path) or path.resolve().is_relative_to("/run"))
        and not gh_sign_in.is_at(path)
        and not (is_credential(path) or any(_is_credential_folder(folder) for folder in path.resolve().parents))
    ]


def _is_credential_folder(folder: Path) -> bool:
    return folder.name.startswith(".") and folder.name != ".loop-agent" and patterns.is_credential_file(folder.name)
