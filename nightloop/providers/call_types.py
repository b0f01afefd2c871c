"""The types for a request to an agent and for its outcome, which are the same for every vendor."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from nightloop.system.sandbox.policy import Policy

_CHARACTERS_PER_TOKEN = 4

Access = Literal["none", "read", "test", "write"]
Kind = Literal["answer", "limit", "transient", "needs_user", "timeout", "too_large", "bad_output"]
Event = dict[str, Any]  # as `codex exec --json` prints them, whichever CLI runs


@dataclass(frozen=True)
class Request:
    prompt: str  # the text that changes from call to call
    instructions: str  # the fixed text: the start of the prompt with "write" access, or else the system prompt
    access: Access  # what its tools may do in `cwd`; with "none" it gets no tools, and with "test" only a shell
    cwd: Path
    env: Mapping[str, str]  # the child's whole environment
    root: Path | None = None  # the checkout that holds `cwd`, where that is a subfolder
    policy: Policy | None = None  # what it may touch; by default only `cwd`, as `access` says
    model: str = ""
    effort: str = ""
    schema: dict[str, Any] | None = None  # the answer must be JSON that fits
    log: Path | None = None  # the file that the CLI's stderr is appended to, which is rotated when it grows large
    images: tuple[Path, ...] = ()
    resume: str = ""  # the id of a thread to go on with
    # A critic judges independently, so it gets none of the project's instruction files.
    critic: bool = False
    keeps_thread: bool = False  # It joins the user's own threads, and so can read those of the same folder.
    is_optional: bool = False  # A user's own agent may not know this stage.
    lean: bool = True  # leave out what no stage needs: MCP servers, skills, sub-agents, web search
    own_ports: bool = False  # It gets a loopback of its own, with none of the user's services but its model's.
    start_over: Callable[[], None] = lambda: None  # undoes what a failed try did, before the next one

    @property
    def changes_files(self) -> bool:
        return self.access in ("test", "write")


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0  # cached ones included
    cached_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False  # from the length of the text, for a CLI that reports none

    @classmethod
    def estimate(cls, characters_sent: int, characters_received: int) -> Usage:
        sent, received = (math.ceil(count / _CHARACTERS_PER_TOKEN) for count in (characters_sent, characters_received))
        return cls(sent, 0, received, estimated=True)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            self.estimated or other.estimated,
        )


@dataclass(frozen=True)
class CallOutcome:
    kind: Kind
    text: str  # the answer, or else the cause and the next step
    data: Any = None  # the validated JSON, where a schema was given
    usage: Usage = field(default_factory=Usage)  # retries included
    resets_at: float | None = None  # when a limit ends, in epoch seconds
    quota_used: float | None = None  # 0 to 1, where the CLI says
    retry_after: float | None = None  # the seconds to wait, if the limit is only a rate limit
    signed_out: bool = False  # the service refused the CLI's sign-in
    out_of_credits: bool = False  # there are no credits to pay for use beyond the subscription
    held_up_by: Literal["service", "commands", "unknown"] = "unknown"  # what a call that timed out was waiting for
    needed_host_network: bool = False  # it answered only once it was run without `own_ports`


@dataclass(frozen=True)
class Quota:
    """The fullest of a subscription's usage windows."""

    used: float  # 0 to 1
    resets_at: float | None = None
