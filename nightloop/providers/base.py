"""What a provider supplies: a command line, a reader of its output, and a few facts about the installed CLI."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from nightloop.providers.call_types import CallOutcome, Event, Quota, Request
from nightloop.state.settings import Settings
from nightloop.system.process import Result
from nightloop.system.sandbox import Home, Policy

Run = Callable[[Sequence[str]], Result]  # runs a command where the CLI would run


@dataclass(frozen=True)
class CallSite:
    """What a provider needs to know about the place where a call will run."""

    confined: bool  # whether the call runs in Nightloop's sandbox, which then enforces the request's access
    save: Callable[[str, bytes], Path]  # takes a name and content, and writes a private file that lasts for the call


@dataclass(frozen=True)
class Call:
    """How to start the CLI for one request."""

    argv: Sequence[str]
    stdin: str
    env: Mapping[str, str] = field(default_factory=dict)  # added to the request's environment
    aliases: tuple[tuple[Path, Path], ...] = ()  # as in the sandbox's Policy


class Reader(ABC):
    """Follows the output of one process."""

    finished = False  # True once the CLI has printed its terminal event, the one that ends a turn

    def before(self) -> Iterable[Event]:
        """Returns the events to report before the process starts, for a CLI that prints no events itself."""
        return ()

    def after(self, outcome: CallOutcome) -> Iterable[Event]:
        """Returns the events to report after the process ends, for a CLI that prints no events itself."""
        return ()

    def feed(self, line: str) -> Iterable[Event]:
        """The events in a line of stdout."""
        return ()

    @abstractmethod
    def outcome(self, result: Result) -> CallOutcome:
        """Says how the call ended. The terminal event or the exit code decides, never words in the transcript."""


class Provider(ABC):
    name: ClassVar[str]
    streams: ClassVar[bool] = True  # whether the CLI prints events as it works, so that a long silence means a hang
    no_prompt: ClassVar[str] = ""  # what the CLI prints on stderr when its flags are valid but its prompt is empty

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
        """Lists the models that the installed CLI offers, with the user's own default first."""
        return []

    def quota(self) -> Quota | None:
        """Returns how much of the subscription is used, or None if the CLI cannot say without spending tokens."""
        return None

    def recover(self, outcome: CallOutcome) -> bool:
        """Tries to fix the cause of a `needs_user` outcome from outside the sandbox. Returns whether it did."""
        return False

    def disclosures(self) -> list[str]:
        """What the user should know before a night with this CLI."""
        return []

    def key_names(self) -> Sequence[str]:
        """The environment variables that may hold its credentials."""
        return ()

    def homes(self) -> tuple[Home, ...]:
        """Returns the CLI's own folders, with the files that it must be able to write there to stay signed in."""
        return ()

    def history(self, request: Request) -> Policy:
        """Creates the folders in which the CLI keeps this thread, and returns a policy that gives access to them.

        The folders are inside its homes. This is not called for critics, which keep no thread.
        """
        return Policy()

    def last_thread(self, cwd: Path) -> str | None:
        """The newest thread that began in `cwd`."""
        return None

    def credentials(self) -> tuple[Path, ...]:
        """Returns the paths outside its homes that the CLI must be able to read, and that other commands must not."""
        return ()

    def private_paths(self) -> list[Path]:
        return [*(home.folder for home in self.homes()), *self.credentials()]
