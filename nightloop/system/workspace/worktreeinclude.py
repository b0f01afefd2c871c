"""Reads and edits `.worktreeinclude`, the list of ignored files that a workspace gets, and finds secret files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nightloop.system import files
from nightloop.system.git import Repo
from nightloop.system.sandbox import grants
from nightloop.system.workspace import patterns

NAME = ".worktreeinclude"

# This directive is written as a comment, because other tools read the file too.
_SUBSTITUTE = re.compile(r"^# nightloop: copy (.+?) as (.+?)\s*$", re.M)
_SECRET = re.compile(r"\.env(?:\..+)?|.+\.env|\.envrc|\.dev\.vars|\.secrets")
_SAMPLES = ("example", "sample", "template", "dist", "defaults", "test", "ci")
_DATABASE = re.compile(
    r"^[^#\n]*(?:\b(?:postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|mssql|sqlserver)(?:\+\w+)?://"
    r"|(?:\b|_)(?:(?:DATABASE|DB|POSTGRES|MYSQL|MONGO(?:DB)?)_(?:UR[LI]|HOST|NAME|DB|DATABASE)|PGHOST|PGDATABASE)"
    r"[ \t]*=[ \t]*(?![\"']?(?:sqlite|file:))[\"']?\w)",
    re.M | re.I,
)


@dataclass(frozen=True)
class SecretFile:
    """An ignored file of settings, such as `.env`. Its paths are relative to the repository's top."""

    path: str
    included: bool  # workspaces get it
    database: bool  # it holds the address or the name of a database
    substitute: str  # a committed stand-in such as `.env.example`, or empty
    substituted: bool  # workspaces get the stand-in under this file's name


def ignored_secret_files(repo: Repo) -> list[SecretFile]:
    """The ignored `.env` files and their like in the user's checkout. Wholly ignored folders are not searched."""
    found = [
        path
        for path in _ignored(repo)
        if _SECRET.fullmatch(os.path.basename(path)) and (repo.top / path).is_file() and patterns.usable(path)
    ]
    included, substituted = (listed(repo), substitutes(repo)) if found else ([], {})
    return [
        SecretFile(
            path,
            included=any(patterns.within(path, other) for other in included),
            database=bool(_DATABASE.search(_text(repo.top / path))),
            substitute=_sample(repo, path),
            substituted=path in substituted,
        )
        for path in found
    ]


def secrets_to_hide(repo: Repo) -> list[Path]:
    """Returns the ignored settings and key files, which hold the project's secrets.

    It looks in this checkout and in the main worktree. In a folder that is ignored as a whole, it looks only at the top
    level.
    """
    found: list[Path] = []
    for checkout in (repo, *map(Repo, filter(None, [repo.main_checkout]))):
        for path in _ignored(checkout):
            found += (checkout.top / path).glob("*") if path.endswith("/") else [checkout.top / path]
    secret = (path for path in found if _SECRET.fullmatch(path.name) or grants.is_credential(path))
    # A file that an environment variable names, such as a CA bundle, is in use and stays visible.
    return [path for path in secret if path.is_file() and str(path) not in os.environ.values()]


def _ignored(repo: Repo) -> list[str]:
    return repo.git.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


def include(repo: Repo, secret: SecretFile) -> None:
    """Gives workspaces the real file from now on."""
    files.append(repo.top / NAME, patterns.exactly(secret.path) + "\n")


def include_substitute(repo: Repo, secret: SecretFile) -> None:
    """Gives workspaces the committed stand-in, under the real file's name, from now on."""
    files.append(repo.top / NAME, f"# nightloop: copy {secret.substitute} as {secret.path}\n")


def listed(repo: Repo) -> list[str]:
    """Returns the untracked paths that `.worktreeinclude` lists.

    A listed folder that holds no tracked file is returned as one path, instead of each file in it.
    """
    specs = {folder: patterns.read(repo.top / folder / NAME) for folder in ("", repo.prefix)}
    if not any(specs.values()):
        return []
    untracked = set(repo.git.names("ls-files", "-z", "--others", "--directory"))

    def is_listed(folder: str) -> bool:
        for spec_folder, spec in specs.items():
            relative = folder.removeprefix(spec_folder)
            if spec and folder.startswith(spec_folder) and relative and spec.match_file(relative):
                return True
        return False

    def widest(path: str) -> str:
        """Returns the highest folder above `path` that is listed and wholly untracked, or else `path` itself."""
        wholly_untracked = False
        for parent in reversed(PurePosixPath(path).parents[:-1]):
            wholly_untracked = wholly_untracked or f"{parent}/" in untracked
            if wholly_untracked and is_listed(f"{parent}/"):
                return str(parent)
        return path.rstrip("/")

    matched = repo.git.names("ls-files", "-z", "--others", "--ignored", f"--exclude-per-directory={NAME}")
    return sorted(filter(patterns.usable, set(map(widest, matched))))


def substitutes(repo: Repo) -> dict[str, str]:
    """Each path that a workspace gets from a stand-in, with that stand-in."""
    pairs = _SUBSTITUTE.findall(_text(repo.top / NAME))
    return {path: sample for sample, path in pairs if patterns.usable(path) and patterns.usable(sample)}


def _sample(repo: Repo, path: str) -> str:
    """Returns a committed stand-in for a secret file, such as `.env.example` for `.env`, or an empty string."""
    folder, name = os.path.split(path)
    forms = (f"{name}.{{}}", f"{name}-{{}}", ".env.{}", "{}.env")
    names = (os.path.join(folder, form.replace("{}", word)) for word in _SAMPLES for form in forms)
    return next((name for name in names if repo.resolve(f"HEAD:{name}")), "")


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
