"""The parts of the operating system that every command sees. Nothing else is shown unless something grants it."""

import glob
import os
import stat
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

_PROGRAMS = """
    /usr /bin /sbin /lib* /etc /opt /sys /nix/store /nix/var/nix/profiles /gnu/store /snap /run/current-system
    /run/opengl-driver /var/lib /var/cache/fontconfig
"""
_NAME_SERVICES = "/etc/resolv.conf /etc/localtime /run/nscd /run/systemd/resolve"
_DATABASE_SOCKETS = """
    /run/postgresql /run/mysqld /run/mysql /run/redis* /run/valkey* /run/memcached /var/lib/mysql/mysql.sock
    /tmp/.s.PGSQL.* /tmp/mysql.sock /tmp/mongodb-*.sock
"""
_MACOS = """
    /System /Library /Applications /private/var/db /private/var/select /private/var/run/mDNSResponder
    /private/var/run/syslog /private/var/folders/*/*/[0C]
"""
_PUBLIC_CERTIFICATES = ("certs", "ca-certificates", "ca-trust")
_MAY_HOLD_PROJECTS = ("/opt", "/usr/src", "/usr/local/src")


@cache
def readable() -> list[Path]:
    names = f"{_PROGRAMS} {_NAME_SERVICES} {_DATABASE_SOCKETS} {_MACOS}".split()
    return [Path(path) for name in names for path in glob.glob(name)]


def is_database_socket(path: str) -> bool:
    """Whether it is one of those that every command can reach."""
    path = path.removeprefix("/var") if path.startswith("/var/run/") else path
    return any(fnmatch(path, name) or fnmatch(path, f"{name}/*") for name in _DATABASE_SOCKETS.split())


@cache
def hidden() -> list[Path]:
    """What those folders hold that is someone's own: projects, services' data, and files that only root may read."""
    found = [Path(git).parent for folder in _MAY_HOLD_PROJECTS for git in glob.glob(f"{folder}/*/.git")]
    for entry in _entries("/var/lib"):
        is_the_systems = entry.stat().st_uid == 0 and not _is_private(entry)
        if not is_the_systems and os.access(entry.path, os.R_OK):
            found.append(Path(entry.path))
    # Sockets through which a command could act outside the sandbox.
    found += [Path("/var/lib", name) for name in ("docker", "lxd", "incus", "libvirt", "containerd")]
    folders = ["/etc"] if os.geteuid() == 0 else []
    for folder in folders:
        for entry in _entries(folder):
            if entry.name in _PUBLIC_CERTIFICATES:
                continue
            if _is_private(entry) and entry.stat().st_size:
                found.append(Path(entry.path))
            elif entry.is_dir():
                folders.append(entry.path)
    return found


def shows(path: str) -> bool:
    """Whether every command sees the path. It does not in a project, which is what Homebrew's folder looks like."""
    shown, unshown = _prefixes()
    return f"{path}/".startswith(shown) and not f"{path}/".startswith(unshown)


@cache
def _prefixes() -> tuple[tuple[str, ...], tuple[str, ...]]:
    return tuple(f"{path}/" for path in readable()), tuple(f"{path}/" for path in hidden())


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return [entry for entry in os.scandir(folder) if not entry.is_symlink()]
    return []


def _is_private(entry: os.DirEntry[str]) -> bool:
    return not entry.stat().st_mode & stat.S_IROTH
