"""Paths inside a repository, and gitignore patterns for them."""

from collections.abc import Collection
from pathlib import Path

from pathspec import GitIgnoreSpec


def read(file: Path, except_lines: Collection[str] = ()) -> GitIgnoreSpec | None:
    lines = file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else ()
    return GitIgnoreSpec.from_lines(line for line in lines if line not in except_lines and _is_pattern(line)) or None


def exactly(path: str) -> str:
    """The pattern that matches this one path."""
    return "/" + "".join(f"\\{c}" if c in "*?[\\ " else c for c in path)


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it. The repository's top folder is the empty string."""
    return not folder or f"{path}/".startswith(f"{folder}/")


def usable(path: str) -> bool:
    """Whether a workspace may be given this path: it stays inside, and is neither git's nor the runner's."""
    return "\n" not in path and not {"", "..", ".git", ".loop-agent"} & set(path.split("/"))


def reachable(root: Path, path: str) -> bool:
    """Whether the folders on the way to `path` are neither links nor files.

    The runner writes there without a sandbox, so it must not follow a link that an agent may have made.
    """
    folders = (root / folder for folder in Path(path).parents[:-1])
    return not any(folder.is_symlink() or folder.is_file() for folder in folders)


def _is_pattern(line: str) -> bool:
    """Whether the line is a valid pattern. git skips a malformed one, but pathspec would raise an error."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
