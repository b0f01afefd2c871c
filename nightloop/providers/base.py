"""What a provider supplies: a command line, a reader of its output, and a few facts about the installed CLI."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from nightloop.providers.turn import CallOutcome, Event, Quota, Request
from nightloop.state.settings import Settings
from nightloop.system.process import Result
from nightloop.system.sandbox import Home, Policy

Run = Callable[[Sequence[str]], Result]  # runs a command where the CLI would run


@dataclass(frozen=True)
class CallSite:
    """Where a call runs."""

    confined: bool  # our sandbox is around it, and enforces the request's access
    save: Callable[[str, bytes], Path]  # writes a private file, by name, that lasts as long as the call


@dataclass(frozen=True)
class Call:
    argv: Sequence[str]
    stdin: str
    env: Mapping[str, str] = field(default_factory=dict)  # on top of the request's
    aliases: tuple[tuple[Path, Path], ...] = ()  # as in the sandbox's Policy


class Reader(ABC):
    """Follows the output of one process."""

    finished = False  # the terminal event has come

    def before(self) -> Iterable[Event]:
        """With `after`, the events of a CLI that prints none."""
        return ()

    def after(self, outcome: CallOutcome) -> Iterable[Event]:
        return ()

    def feed(self, line: str) -> Iterable[Event]:
        """The events in a line of stdout."""
        return ()

    @abstractmethod
    def outcome(self, result: Result) -> CallOutcome:
        """Decided by the terminal event or the exit code, never by words in the transcript."""


class Provider(ABC):
    name: ClassVar[str]
    streams: ClassVar[bool] = True  # it prints events as it works, so a long silence means a hang
    no_prompt: ClassVar[str] = ""  # what it says on stderr when its flags are fine and its prompt is empty

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def call(self, request: Request, site: CallSite) -> Call: ...

    @abstractmethod
    def reader(self, request: Request) -> Reader: ...

    @abstractmethod
    def check(self, run: Run) -> None:
        """Raises UserError unless the CLI is there and signed in."""

    @abstractmethod
    def billing(self) -> str:
        """A sentence that says whether a subscription or a metered key pays."""

    def models(self) -> list[str]:
        """From the installed CLI, with the user's own default first."""
        return []

    def quota(self) -> Quota | None:
        """Only where asking costs no tokens."""
        return None

    def recover(self, outcome: CallOutcome) -> bool:
        """Mends, from outside the sandbox, what `outcome` would need the user for. Says whether it could."""
        return False

    def disclosures(self) -> list[str]:
        """What the user should know before a night with this CLI."""
        return []

    def key_names(self) -> Sequence[str]:
        """The environment variables that may hold its credentials."""
        return ()

    def homes(self) -> tuple[Home, ...]:
        """Its own folders, with what it must be able to write there to stay signed in."""
        return ()

    def history(self, request: Request) -> Policy:
        """Makes and opens the folders, within its homes, where it keeps this thread. Critics get none."""
        return Policy()

    def last_thread(self, cwd: Path) -> str | None:
        """The newest thread that began in `cwd`."""
        return None

    def credentials(self) -> tuple[Path, ...]:
        """What it must be able to read outside its homes, and other commands must not."""
        return ()

    def private_paths(self) -> list[Path]:
        return [*(home.folder for home in self.homes()), *self.credentials()]
