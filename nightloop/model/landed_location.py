"""Where a landed change is now. People rebase, squash, revert and reset after a night."""

from enum import StrEnum, auto

from msgspec import Struct


class Place(StrEnum):
    HERE = auto()  # The branch holds it.
    ELSEWHERE = auto()  # Only another branch does.
    REVERTED = auto()  # The branch held it, and a later commit took it out.
    GONE = auto()  # No branch holds it.
    UNKNOWN = auto()  # This clone knows nothing of it, as in a shallow clone. It is taken to be here.


class Location(Struct, frozen=True, omit_defaults=True):
    place: Place
    commit: str = ""  # The commit that holds it now, or that reverted it.
    branch: str = ""  # With ELSEWHERE.
    shares_commit: bool = False  # That commit may hold other changes too, as after a squash.

    @property
    def is_here(self) -> bool:
        return self.place in (Place.HERE, Place.UNKNOWN)

    @property
    def is_lost(self) -> bool:
        return self.place in (Place.REVERTED, Place.GONE)
