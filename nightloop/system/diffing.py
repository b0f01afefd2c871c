"""Works out the change between two commits. It holds one file's diff at a time, and keeps only what can be read."""

import itertools
import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from nightloop.system.change import LONGEST_DIFF, SYMLINK, Change, FileChange, in_project, in_repo
from nightloop.system.generated import Origins
from nightloop.system.git import Repo

_LARGEST_TEXT = 20_000_000
_LONGEST_UNSUMMARISED = 20_000
_MOST_VENDORED_SHOWN = 100_000
_MOST_KEPT = 8_000_000  # Characters of patches. The secret gate reads any other file from git, which is slower.
_HEADING = b"diff --git "
_DIFF = ("diff-tree", "-r", "-M", "--ignore-submodules=none")


def between(repo: Repo, old: str, new: str) -> Change:
    listed = _listed(repo, old, new)
    origins = Origins(repo, old, {in_repo(repo, path) for entry in listed for path in (entry.old_path, entry.path)})
    entries = []
    kept: Counter[bool] = Counter()  # Counted apart, so that vendored files cannot crowd out the project's own.
    # git calls a file over the threshold binary, and does not read it.
    output = repo.bare.chunks("-c", f"core.bigFileThreshold={LONGEST_DIFF}", *_DIFF, "-U8", old, new)
    for listed_entry, patch in zip(listed, _patches(output), strict=True):
        entry = _with_patch(listed_entry, patch)
        if entry.binary:
            entry = _as_text(repo, old, new, entry)
        entry = replace(entry, summarised_as=_why_summarisable(repo, origins, entry))
        is_own = not entry.summarised_as
        if len(entry.patch) > LONGEST_DIFF or kept[is_own] > _MOST_KEPT:
            entry = replace(entry, patch="")
        kept[is_own] += len(entry.patch)
        entries.append(entry)
    # A short diff is shown whatever its file is, as long as there is room.
    if sum(len(entry.patch) for entry in entries if not (entry.summarised_as and _is_long(entry))) <= LONGEST_DIFF:
        entries = [entry if _is_long(entry) else replace(entry, summarised_as="") for entry in entries]
    return Change(tuple(_with_small_vendored_folders_shown(entries)), repo, old)


def _with_small_vendored_folders_shown(entries: list[FileChange]) -> list[FileChange]:
    """Code that was written by hand is small beside a copied package, so the folders that changed least are shown."""
    shown = sum(len(entry.patch) for entry in entries if not entry.summarised_as)
    room = min(_MOST_VENDORED_SHOWN, LONGEST_DIFF - shown)
    folders: dict[str, list[FileChange]] = {}
    for entry in entries:
        if entry.summarised_as == "vendored" and 0 < len(entry.patch) <= room:
            folders.setdefault(posixpath.dirname(entry.path), []).append(entry)
    chosen: set[str] = set()
    for size, folder in sorted((sum(len(it.patch) for it in inside), folder) for folder, inside in folders.items()):
        room -= size
        if room >= 0:
            chosen.update(entry.path for entry in folders[folder])
    return [replace(entry, summarised_as="") if entry.path in chosen else entry for entry in entries]


def _listed(repo: Repo, old: str, new: str) -> list[FileChange]:
    """The changed files, with no patches yet."""
    fields = iter(repo.bare.names(*_DIFF, "-z", "--raw", old, new))
    entries = []
    for header in fields:
        old_mode, mode, old_blob, blob, status = header.split()
        old_path = next(fields)
        path = next(fields) if status[0] == "R" else old_path
        target = repo.bare("cat-file", "blob", blob) if mode == SYMLINK else ""
        blobs = (old_blob if old_mode.startswith(":100") else "", blob if mode.startswith("100") else "")
        entries.append(FileChange(in_project(repo, path), in_project(repo, old_path), status[0], mode, target, blobs))
    ids = [blob for entry in entries for blob in entry.blobs if blob]
    answers = repo.bare("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(ids)).split() if ids else []
    sizes = {"": 0} | dict(zip(ids, map(int, answers), strict=True))
    return [replace(entry, sizes=(sizes[entry.blobs[0]], sizes[entry.blobs[1]])) for entry in entries]


def _patches(output: Iterable[bytes]) -> Iterator[str]:
    """A file whose type changes, such as to a symlink, has two sections with the same heading. They are joined."""
    for _, same in itertools.groupby(_sections(output), lambda section: section[: section.index(b"\n")]):
        yield os.fsdecode(b"".join(same))


def _sections(output: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in output:
        *whole, rest = (rest + chunk).split(b"\n" + _HEADING)
        for number, section in enumerate(whole):
            yield (_HEADING if number else b"") + section + b"\n"
        rest = _HEADING + rest if whole else rest
    if rest:
        yield rest


def _with_patch(entry: FileChange, patch: str) -> FileChange:
    hunks = patch.partition("\n@@")[2]
    return replace(entry, patch=patch, line_counts=(hunks.count("\n+"), hunks.count("\n-")))


def _as_text(repo: Repo, old: str, new: str, entry: FileChange) -> FileChange:
    """Diffs a file that git calls binary, if it is really text. The patch is left empty if it would be too long.

    A single NUL in a comment makes git treat source code as binary, which would hide it from the gates.
    """
    before, after = map(_lines_of_text, (repo, repo), entry.blobs, entry.sizes, strict=True)
    if after is None or (before is None and entry.status == "D"):
        return entry
    gained = after - (before or 0)
    too_long = replace(entry, patch="", line_counts=(max(gained, 0), max(-gained, 0)))
    if abs(entry.sizes[1] - entry.sizes[0]) > LONGEST_DIFF:
        return too_long
    paths = in_repo(repo, entry.old_path), in_repo(repo, entry.path)
    patch = b""
    with closing(repo.bare.chunks("--literal-pathspecs", *_DIFF, "-U8", "--text", old, new, "--", *paths)) as chunks:
        for chunk in chunks:
            patch += chunk
            if len(patch) > LONGEST_DIFF:
                return too_long
    return _with_patch(entry, os.fsdecode(patch))


def _lines_of_text(repo: Repo, blob: str, size: int) -> int | None:
    """None unless the blob is text: at most about 5% of it is NULs or invalid UTF-8."""
    if size > _LARGEST_TEXT:
        return None
    lines = odd = 0
    for chunk in repo.bare.chunks("cat-file", "blob", blob) if blob else ():
        lines += chunk.count(b"\n")
        odd += chunk.count(b"\0") + len(chunk) - len(chunk.decode(errors="ignore").encode())
    return lines if odd <= 1 + size // 20 else None


def _why_summarisable(repo: Repo, origins: Origins, entry: FileChange) -> str:
    if entry.status == "D":
        return "deleted"
    path, old_path = in_repo(repo, entry.path), in_repo(repo, entry.old_path)
    # Both ends of a rename count, so that moving code into a vendored folder does not hide the edits to it.
    origin = origins.by_path(old_path) and origins.by_path(path)
    return origin or (origins.by_header(path) if _is_long(entry) else "")


def _is_long(entry: FileChange) -> bool:
    return not entry.patch or len(entry.patch) > _LONGEST_UNSUMMARISED
