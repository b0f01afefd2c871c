"""How a disk that folds case spells its files. It opens a file under any spelling, so only its listings can tell."""

import os
import posixpath
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path


def is_folded(existing: Path) -> bool:
    """Whether the disk finds this file or folder under another spelling too."""
    other = existing.with_name(existing.name.swapcase())
    return os.path.lexists(other) and other.name not in os.listdir(existing.parent)


def folded(path: str) -> str:
    """The same for all spellings of a path."""
    return _composed(path).casefold()


def with_folders(paths: Iterable[str]) -> set[str]:
    """The paths, and every folder above them."""
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found


def respelled(root: Path, paths: Iterable[str], others: Collection[str] = ()) -> dict[str, str]:
    """Those of the paths and their folders that the disk spells differently, each with the disk's spelling.

    git can hold both `Src/a` and `src/b`, for which the disk has one folder. So `others` are left as they are.
    """

    @cache
    def listing(folder: str) -> dict[str, str]:
        with suppress(OSError):
            if not (folder and (root / folder).is_symlink()):  # What a link leads to is not ours to rename.
                names = os.listdir(root / folder)
                # Folding can be set by folder, so one may hold two spellings. Each then stands for itself.
                return {folded(name): name for name in names} | {name: name for name in names}
        return {}

    spellings = {"": ""}
    for path in sorted(with_folders(paths)):  # A folder comes before what is in it.
        folder, name = posixpath.split(path)
        names = listing(spellings[folder]) if folder in spellings else {}
        if found := names.get(name) or names.get(folded(name)):
            is_same = _composed(found) == _composed(name) or posixpath.join(folder, found) in others
            spellings[path] = posixpath.join(spellings[folder], name if is_same else found)
    return {path: spelling for path, spelling in spellings.items() if spelling != path}


def rename_back(root: Path, spellings: Mapping[str, str]) -> None:
    """Gives each path of `respelled` its own spelling on the disk. A folder keeps whatever else is in it."""
    for path in sorted(spellings):
        wanted = root / path
        present = wanted.with_name(posixpath.basename(spellings[path]))
        if present != wanted:
            present.rename(wanted)
            if present.name in os.listdir(wanted.parent):  # Linux takes that rename for a no-op.
                present.rename(wanted.with_name(f"{wanted.name}.{os.urandom(4).hex()}")).rename(wanted)


def _composed(name: str) -> str:
    """macOS may list an accent as a character of its own, where git has it as part of the letter."""
    return unicodedata.normalize("NFC", name)
