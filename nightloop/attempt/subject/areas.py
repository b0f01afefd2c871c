"""Names the area of the project that a change is in, as earlier commits named theirs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from nightloop.system.changed_tests import is_code

_WAYS_TO_NAME: list[Callable[[PurePosixPath], str]] = [
    lambda path: path.stem.lstrip("."),
    lambda path: path.parent.name,
    lambda path: "/".join(path.parts[:-1]),
    lambda path: "/".join(path.parts[:-1][:1]),
    lambda path: "/".join(path.parts[:-1][1:2]),  # As in packages/NAME/src/.
    lambda path: path.name,
]


class AreaExample(NamedTuple):
    area: str  # Empty if the commit named none.
    paths: Sequence[str]


def choose(paths: Sequence[str], examples: Sequence[AreaExample], *, is_required: bool) -> str:
    """Where an area is optional, only one that the project has used is given."""
    own, named = _telling(paths), [example for example in examples if example.area]
    if not (own and named):
        return ""
    voters = named if is_required else examples
    if (area := _vote(own, voters, str)) is not None:
        return area
    known = {example.area.lower(): example.area for example in named}
    fits = {way: sum(it.area.lower() in _names(way, _telling(it.paths)) for it in named) for way in _WAYS_TO_NAME}
    way = max(fits, key=fits.__getitem__)
    names = _names(way, own)
    by_rule = max(names, key=names.count)
    if by_rule in known:
        return known[by_rule]
    if not (by_rule and 2 * fits[way] > len(named)):  # The project's areas are not simply the names in its paths.
        by_folder = _vote([path for path in own if path.parent.name], voters, lambda path: str(path.parent))
        if by_folder is not None:
            return by_folder
    return (by_rule or _WAYS_TO_NAME[0](own[0])) if is_required else ""


def _telling(paths: Sequence[str]) -> list[PurePosixPath]:
    """Tests and the changelog come with changes in every area."""
    return list(map(PurePosixPath, list(filter(is_code, paths)) or paths))


def _names(way: Callable[[PurePosixPath], str], paths: list[PurePosixPath]) -> list[str]:
    return [way(path).lower() for path in paths]


def _vote(
    own: list[PurePosixPath], examples: Sequence[AreaExample], place: Callable[[PurePosixPath], str]
) -> str | None:
    """Among the commits that changed the same places. One that changed much else too counts for little."""
    places, votes = set(map(place, own)), defaultdict[str, float](float)
    for example in examples:
        theirs = set(map(place, _telling(example.paths)))
        if shared := places & theirs:
            votes[example.area] += len(shared) / len(places | theirs)
    return max(votes, key=votes.__getitem__, default=None)
