"""`.worktreeinclude`, which lists the ignored files that a workspace gets, and the secret files that it may list."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nightloop.system import files
from nightloop.system.git import Repo
from nightloop.system.workspace import patterns

NAME = ".worktreeinclude"

_SUBSTITUTE = re.compile(r"^# nightloop: copy (.+?) as (.+?)\s*$", re.M)  # a comment, since other tools read the file
_SECRET = re.compile(r"\.env(?:\..+)?|.+\.env|\.envrc|\.dev\.vars|\.secrets")
_KEY = re.compile(r".+\.(?:pem|key|p12|pfx|jks)|id_(?:rsa|dsa|ecdsa|ed25519)")
_SAMPLES = ("example", "sample", "template", "dist", "defaults", "test", "ci")
_DATABASE = re.compile(
    r"^[^#\n]*(?:\b(?:postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|mssql|sqlserver)(?:\+\w+)?://"
    r"|(?:\b|_)(?:(?:DATABASE|DB|POSTGRES|MYSQL|MONGO(?:DB)?)_(?:UR[LI]|HOST|NAME|DB|DATABASE)|PGHOST|PGDATABASE)"
    r"[ \t]*=[ \t]*(?![\"']?(?:sqlite|file:))[\"']?\w)",
    re.M | re.I,
)


@dataclass(frozen=True)
class SecretFile:
    """Paths are relative to the repository's top."""

    path: str
    included: bool  # workspaces get it
    database: bool  # it names one
    substitute: str  # a committed stand-in such as `.env.example`, or empty
    substituted: bool  # workspaces get the stand-in under this file's name


def ignored_secret_files(repo: Repo) -> list[SecretFile]:
    """The ignored `.env` files and their like in the user's checkout. Wholly ignored folders are not searched."""
    found = [
        path
        for path in _ignored(repo)
        if _SECRET.fullmatch(os.path.basename(path)) and (repo.top / path).is_file() and patterns.usable(path)
    ]
    given, copied = (listed(repo), substitutes(repo)) if found else ([], {})
    return [
        SecretFile(
            path,
            included=any(patterns.within(path, other) for other in given),
            database=bool(_DATABASE.search(_text(repo.top / path))),
            substitute=_sample(repo, path),
            substituted=path in copied,
        )
        for path in found
    ]


def secrets_to_hide(repo: Repo) -> list[Path]:
    """Ignored settings and key files, here and in the main worktree, and at the top of ignored folders."""
    linked = repo.git_dir != repo.common_dir and repo.common_dir.name == ".git"
    found: list[Path] = []
    for checkout in (repo, Repo(repo.common_dir.parent)) if linked else (repo,):
        for path in _ignored(checkout):
            found += (checkout.top / path).glob("*") if path.endswith("/") else [checkout.top / path]
    secret = (path for path in found if _SECRET.fullmatch(path.name) or _KEY.fullmatch(path.name))
    return [path for path in secret if path.is_file() and str(path) not in os.environ.values()]  # such as a CA bundle


def _ignored(repo: Repo) -> list[str]:
    return repo.git.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


def include(repo: Repo, secret: SecretFile) -> None:
    """Gives workspaces the real file from now on."""
    files.append(repo.top / NAME, patterns.exactly(secret.path) + "\n")


def include_substitute(repo: Repo, secret: SecretFile) -> None:
    """Gives workspaces the committed stand-in, under the real file's name, from now on."""
    files.append(repo.top / NAME, f"# nightloop: copy {secret.substitute} as {secret.path}\n")


def listed(repo: Repo) -> list[str]:
    """The untracked files that are listed. A folder that is listed, and holds no tracked file, stands for its own."""
    lists = {folder: patterns.read(repo.top / folder / NAME) for folder in ("", repo.prefix)}
    if not any(lists.values()):
        return []
    untracked = set(repo.git.names("ls-files", "-z", "--others", "--directory"))

    def widest(path: str) -> str:
        free = False
        for folder in (f"{parent}/" for parent in reversed(PurePosixPath(path).parents[:-1])):
            free = free or folder in untracked
            below = ((spec, folder.removeprefix(at)) for at, spec in lists.items() if folder.startswith(at))
            if free and any(spec and rest and spec.match_file(rest) for spec, rest in below):
                return folder.rstrip("/")
        return path.rstrip("/")

    matched = repo.git.names("ls-files", "-z", "--others", "--ignored", f"--exclude-per-directory={NAME}")
    return sorted(filter(patterns.usable, set(map(widest, matched))))


def substitutes(repo: Repo) -> dict[str, str]:
    """Each path that a workspace gets from a stand-in, with that stand-in."""
    pairs = _SUBSTITUTE.findall(_text(repo.top / NAME))
    return {path: sample for sample, path in pairs if patterns.usable(path) and patterns.usable(sample)}


def _sample(repo: Repo, path: str) -> str:
    folder, name = os.path.split(path)
    forms = (f"{name}.{{}}", f"{name}-{{}}", ".env.{}", "{}.env")
    names = (os.path.join(folder, form.replace("{}", word)) for word in _SAMPLES for form in forms)
    return next((name for name in names if repo.resolve(f"HEAD:{name}")), "")


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
