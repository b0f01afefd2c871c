"""What one confined command may touch."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    """A tool's own folder. It is read-only except for `writable`, and new entries vanish when the command ends."""

    folder: Path
    writable: tuple[str, ...] = ()  # names in the folder; one that ends in "/" is a folder, made if missing
    hidden: tuple[str, ...] = ()
    scratch: tuple[str, ...] = ()  # patterns of working files: private to the command on Linux, shared on macOS


@dataclass(frozen=True)
class Policy:
    """The rest of the machine is readable and not writable. The rule for the deepest path wins."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()  # for paths inside a hidden folder, a writable one or /tmp
    hidden: tuple[Path, ...] = ()
    homes: tuple[Home, ...] = ()
    aliases: tuple[tuple[Path, Path], ...] = ()  # Linux only: (a file, the path in a home at which it appears)
