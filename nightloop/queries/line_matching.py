"""Compares a commit with landed changes by their lines, to tell which of them it undoes or brings in.

A change is the number of times that it adds each line, or removes it if negative. Such counts can be added up: a squash
is the sum of its commits, and a revert is the negative of one, however git happens to lay out the diffs.
Every mapping of changes here is by attempt key, oldest first.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

Line = tuple[str, str]  # A file's heading in the diff, and a line of that file.
Delta = Counter[Line]

# People touch a change up as they squash it, so a share of its text is enough. A trailer is evidence by itself, and
# needs only to be borne out: a squash also keeps the trailers of commits that were reverted.
_SHARE_NEEDED, _SHARE_NEEDED_WITH_TRAILER = 0.5, 0.1


def only_takes_back(commit: Delta, changes: Collection[Delta]) -> bool:
    """A quick test that most commits fail: whether each of its lines is the opposite of a line in some change."""
    return all(any(count * change[line] < 0 for change in changes) for line, count in commit.items())


def undone_by(commit: Delta, changes: Mapping[str, Delta]) -> list[str]:
    """Only a commit that does nothing but undo whole changes counts. Any other is the project moving on."""
    rest, undone = commit.copy(), []
    for key in reversed(list(changes)):
        if _looks_undone(rest, changes[key]):
            rest.update(changes[key])
            undone.append(key)
    return undone if not any(rest.values()) else _consecutive_with_sum(_negative(commit), changes)


def brought_in_by(
    commit: Delta, changes: Mapping[str, Delta], named: Collection[str], seen: Mapping[str, Delta]
) -> list[str]:
    """`named` are in the commit's trailers. `seen` gathers each change's lines, which may come in several commits."""
    rest, older, found = commit.copy(), _total(changes.values()), []
    # Newest first: taking a change out of the commit uncovers the older lines that it replaced.
    for key in reversed(list(changes)):
        change = changes[key]
        older.subtract(change)
        # Where it only takes back what an older one did, a squash of both shows nothing.
        visible = _total([change, _common(_negative(change), older)])
        for line, count in _common(visible, rest).items():
            seen[key][line] = max(seen[key][line], count, key=abs)
        if visible and _is_enough(seen[key], visible, key in named):
            rest.subtract(change)
            found.append(key)
    # Changes that mostly cancel each other out leave no trace one by one, so they are compared together.
    for group in _groups_by_file({key: change for key, change in changes.items() if key not in found}):
        net = _total(changes[key] for key in group)
        traces = {key: trace for key in group if (trace := _common(changes[key], net))}
        has_evidence = bool(traces or found) or all(key in named for key in group)
        if has_evidence and all(_is_enough(rest, trace, key in named) for key, trace in traces.items()):
            found += group
    return found


def _looks_undone(commit: Delta, change: Delta) -> bool:
    """Whether the commit removes all that the change added. For a change that only removes: restores all of it."""
    inverse = _negative(+change or change)
    return bool(inverse) and _common(inverse, commit) == inverse


def _is_enough(present: Delta, wanted: Delta, is_named: bool) -> bool:
    found = _common(wanted, present)
    if is_named:
        return _weight(found) > _SHARE_NEEDED_WITH_TRAILER * _weight(wanted)
    # The added lines must also be there by themselves, or else deleting the same old code would pass for the change.
    has_additions = not +wanted or _weight(+found) > _SHARE_NEEDED * _weight(+wanted)
    return has_additions and _weight(found) > _SHARE_NEEDED * _weight(wanted)


def _consecutive_with_sum(target: Delta, changes: Mapping[str, Delta]) -> list[str]:
    """The shortest stretch of changes that adds up to `target`. A checksum that is additive finds it in one pass."""
    keys, wanted, so_far = list(changes), _checksum(target), 0
    position_of = {so_far: 0}
    for position, key in enumerate(keys, 1):
        so_far += _checksum(changes[key])
        if so_far - wanted in position_of:
            return keys[position_of[so_far - wanted] : position]
        position_of[so_far] = position
    return []


def _groups_by_file(changes: Mapping[str, Delta]) -> list[list[str]]:
    """Changes that share a file are in one group."""
    groups: list[tuple[set[str], list[str]]] = []
    for key, change in changes.items():
        files, keys = {file for file, _ in change}, [key]
        for other in [group for group in groups if not files.isdisjoint(group[0])]:
            groups.remove(other)
            files, keys = files | other[0], keys + other[1]
        groups.append((files, keys))
    return [keys for _, keys in groups]


def _common(change: Delta, other: Delta) -> Delta:
    """What both add, and what both remove."""
    return Counter(
        {line: min(count, other[line], key=abs) for line, count in change.items() if count * other[line] > 0}
    )


def _negative(change: Delta) -> Delta:
    return Counter({line: -count for line, count in change.items()})


def _total(changes: Iterable[Delta]) -> Delta:
    total: Delta = Counter()
    for change in changes:
        total.update(change)
    return Counter({line: count for line, count in total.items() if count})


def _checksum(change: Delta) -> int:
    return sum(hash("\n".join(line)) * count for line, count in change.items())


def _weight(change: Delta) -> int:
    """By length, so that blank lines and closing braces decide nothing."""
    return sum((len(text.strip()) + 1) * abs(count) for (_, text), count in change.items())
