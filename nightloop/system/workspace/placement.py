"""Where a workspace is, and where its commands think that they are."""

from dataclasses import dataclass
from pathlib import Path

from nightloop.system.sandbox import Alias, Policy
from nightloop.system.sandbox.policy import elsewhere


@dataclass(frozen=True)
class Placement:
    """On Linux the sandbox mounts a workspace over the checkout, so every path to the user's code leads to its own.

    Elsewhere commands see the workspace where it is. The sandbox then denies them the checkout, so that a mix-up fails.
    """

    root: Path
    checkout: Path
    covers_checkout: bool

    @property
    def seen_root(self) -> Path:
        return self.checkout if self.covers_checkout else self.root

    @property
    def as_seen(self) -> tuple[Path, Path]:
        """Workspaces for which this is the same look alike to their commands."""
        return self.seen_root, self.checkout

    def seen(self, path: Path) -> Path:
        """Where commands see a path of the workspace."""
        return self.seen_root / path.relative_to(self.root)

    def borrowed(self, path: Path) -> Path:
        """Where commands see a path of the user's that `borrowing` shows them."""
        return elsewhere(path) if self.covers_checkout and path.is_relative_to(self.checkout) else path

    def borrowing(self, paths: list[Path]) -> Policy:
        moved = tuple(Alias(path, self.borrowed(path)) for path in paths if self.borrowed(path) != path)
        return Policy(readable=tuple(path for path in paths if self.borrowed(path) == path), aliases=moved)

    def showing(self, *, writable: bool) -> Policy:
        if self.covers_checkout:
            return Policy(workspace=Alias(self.root, self.checkout, writable))
        return Policy(writable=(self.root,)) if writable else Policy(readable=(self.root,))
