"""What one confined command may touch."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

ELSEWHERE = Path("/run/nightloop")  # On Linux, what a mount covers is shown below this folder.


class Network(Enum):
    HOST = auto()
    PRIVATE = auto()  # A loopback of its own, with the user's services but no server that runs from the project.
    PRIVATE_WITH_PROJECT_SERVERS = auto()  # Only to find out whether a red check relies on such a server.
    NONE = auto()


class Alias(NamedTuple):
    """A file or folder that appears at another path. macOS can do that only for a path in the home folder."""

    source: Path
    at: Path
    writable: bool = False


class Overlay(NamedTuple):
    """Folders that appear as one, and are never written. Linux only."""

    at: Path
    layers: tuple[Path, ...]  # The lowest comes first.
    kept_in: Path | None = None  # The folder that takes the command's writes. Without one, they vanish.


@dataclass(frozen=True)
class Home:
    """A CLI's own folder. Only the entries named here are in it, and new ones vanish when the command ends."""

    folder: Path
    readable: tuple[str, ...] = ()  # patterns
    writable: tuple[str, ...] = ()  # names; one that ends in "/" is a folder, made if missing
    # macOS cannot give a command a private folder at this path, so there it writes these patterns in the real one.
    scratch: tuple[str, ...] = ()
    threads: tuple[str, ...] = ()  # These hold conversations, and cannot be read back.


class CommandObserver(Protocol):
    def started(self, pid: int) -> None: ...

    def may_use_services(self) -> bool:
        """Asked for each connection to a local service, which waits until the answer is yes."""


@dataclass(frozen=True)
class Policy:
    """What a command gets beyond the system, the toolchains and an empty home. The rule for the deepest path wins."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()  # for paths inside a visible folder
    homes: tuple[Home, ...] = ()
    aliases: tuple[Alias, ...] = ()
    overlays: tuple[Overlay, ...] = ()
    workspace: Alias | None = None  # It covers the checkout. Only aliases can lead inside it.
    temp: Path | None = None  # A temp folder that it shares with other commands. By default it gets a new one.
    network: Network = Network.HOST
    only_ports: frozenset[int] | None = None  # A private loopback then leads to no local server on another port.
    variables: tuple[str, ...] = ()  # The withheld variables that it gets all the same.
    installs: bool = False  # It gets the package managers' credentials.
    observer: CommandObserver | None = None

    def __or__(self, other: Policy) -> Policy:
        """What either grants and hides. The network is this one's."""
        return Policy(
            writable=self.writable + other.writable,
            readable=self.readable + other.readable,
            hidden=self.hidden + other.hidden,
            homes=self.homes + other.homes,
            aliases=self.aliases + other.aliases,
            overlays=self.overlays + other.overlays,
            workspace=self.workspace or other.workspace,
            temp=self.temp or other.temp,
            network=self.network,
            only_ports=self.only_ports,
            variables=self.variables + other.variables,
            installs=self.installs or other.installs,
            observer=self.observer or other.observer,
        )


def elsewhere(path: Path) -> Path:
    return ELSEWHERE / path.relative_to("/")
