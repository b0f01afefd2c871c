"""What a provider supplies: a command line, a reader of its output, and a few facts about the installed CLI."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from nightloop.providers.call_types import CallOutcome, Event, Quota, Request
from nightloop.state.settings import Settings
from nightloop.system.process import Result
from nightloop.system.sandbox import Home, Policy
from nightloop.system.secrets import patterns

Run = Callable[[Sequence[str]], Result]  # runs a command where the CLI would run


@dataclass(frozen=True)
class CallSite:
    """What a provider needs to know about the place where a call will run."""

    confined: bool  # whether the call runs in Nightloop's sandbox, which then enforces the request's access
    can_mount: bool  # whether that sandbox can show a file at another path
    folder: Callable[[], Path]  # returns a private folder that lasts for the call, which the CLI may read

    def save(self, name: str, data: bytes) -> Path:
        path = self.folder() / name
        path.touch(0o600)
        path.write_bytes(data)
        return path


@dataclass(frozen=True)
class Call:
    """How to start the CLI for one request."""

    argv: Sequence[str]
    stdin: str
    env: Mapping[str, str] = field(default_factory=dict)  # added to the request's environment
    policy: Policy = field(default_factory=Policy)  # added to the request's policy
    threads: Path | None = None  # where the CLI will write this call's thread, if not in its home


class Reader(ABC):
    """Follows the output of one process."""

    finished = False  # True once the CLI has printed its terminal event, the one that ends a turn
    model_answered = False  # True once the CLI has printed something that came from the model

    def before(self) -> Iterable[Event]:
        """Returns the events to report before the process starts, for a CLI that prints no events itself."""
        return ()

    def after(self, outcome: CallOutcome) -> Iterable[Event]:
        """Returns the events to report after the process ends, for a CLI that prints no events itself."""
        return ()

    def feed(self, line: str) -> Iterable[Event]:
        """The events in a line of stdout."""
        return ()

    def awaited_limit(self, result: Result) -> CallOutcome | None:
        """Returns the usage limit that the CLI was sleeping through when it was ended for taking too long, if any."""
        return None

    @abstractmethod
    def outcome(self, result: Result) -> CallOutcome:
        """Says how the call ended. The terminal event or the exit code decides, never words in the transcript."""


class Provider(ABC):
    name: ClassVar[str]
    package: ClassVar[str] = ""  # the npm package that installs the program `name`, for a CLI that has one
    oldest_version: ClassVar[str] = ""  # the oldest that the tests have passed with
    streams: ClassVar[bool] = True  # whether the CLI prints events as it works, so that a long silence means a hang
    no_prompt: ClassVar[str] = ""  # what the CLI prints on stderr when its flags are valid but its prompt is empty

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def call(self, request: Request, site: CallSite) -> Call: ...

    @abstractmethod
    def reader(self, request: Request, threads: Path | None = None) -> Reader: ...

    @abstractmethod
    def check(self, run: Run) -> None:
        """Raises UserError unless the CLI is set up and signed in."""

    @abstractmethod
    def billing(self) -> str:
        """A sentence that says whether a subscription or a metered key pays."""

    def models(self) -> list[str]:
        """Lists the models that the installed CLI offers, with the user's own default first."""
        return []

    def quota(self) -> Quota | None:
        """Returns how much of the subscription is used, or None if the CLI cannot say without spending tokens."""
        return None

    def refresh_sign_in(self) -> bool:
        """Tries to replace a refused token from outside the sandbox. Returns whether it did."""
        return False

    def disclosures(self) -> list[str]:
        """What the user should know before a night with this CLI."""
        return []

    def instruction_names(self) -> Sequence[str]:
        """The names of the files and folders in a project from which it takes instructions or settings."""
        return ()

    def model_addresses(self) -> Sequence[str]:
        """The texts that say where its model is, if the user has moved that. A port in them may be on this machine."""
        return ()

    def key_names(self) -> Sequence[str]:
        """The environment variables that may hold its credentials. Other commands never get them."""
        return ()

    def variables(self) -> Sequence[str]:
        """The variables that it gets although they look secret."""
        return self.key_names()

    def homes(self) -> tuple[Home, ...]:
        """Returns the CLI's own folders, with its settings, and the files that it must write to stay signed in."""
        return ()

    def history(self, request: Request) -> Policy:
        """Creates the folders in which the CLI keeps the user's threads, and returns a policy that opens them."""
        return Policy()

    def last_thread(self, cwd: Path) -> str | None:
        """The newest thread that began in `cwd`."""
        return None

    def credentials(self) -> tuple[Path, ...]:
        """Returns the paths outside its homes that the CLI must be able to read in order to sign in."""
        return ()

    def stored_secrets(self) -> list[str]:
        """The tokens and keys in its homes. An agent can read its own, and must not be able to pass them on."""
        names = ((home.folder, name) for home in self.homes() for name in (*home.readable, *home.writable))
        files = (folder / name for folder, name in names if name.endswith((".json", ".toml", ".env")))
        texts = (file.read_text(errors="replace") for file in files if file.is_file() and os.access(file, os.R_OK))
        return [secret for text in texts for secret in patterns.without_credentials(text)[1]]
