"""One whole call to an agent, whichever CLI runs: sandbox, deadlines, retries and a checked answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_attempt

from nightloop.errors import UserError
from nightloop.providers import events, installed, json_answers, local_models
from nightloop.providers.base import Call, CallSite, Provider, Reader
from nightloop.providers.call_types import CallOutcome, Event, Request, Usage
from nightloop.providers.command_watch import CommandWatch
from nightloop.system import files, process, reaper
from nightloop.system.sandbox import Policy, Sandbox, SandboxResult, own_ports
from nightloop.system.sandbox.tool_settings import PROXY_VARIABLES
from nightloop.system.text import excerpt, one_line, plain

TRIES = 3
LONGEST_RATE_WAIT = 90  # seconds; anything longer is reported as a limit
LOG_BYTES = 2_000_000
_USUAL_RETRY_DELAY = 2.0
_CHECK_SECONDS = 120


def ask(
    provider: Provider,
    request: Request,
    sandbox: Sandbox,
    on_event: Callable[[Event], None] = lambda event: None,
    on_answering: Callable[[], None] = lambda: None,
    on_output: Callable[[str], None] | None = None,
) -> CallOutcome:
    """Calls the agent, and tries again after a failure that may pass. Raises Interrupted after `process.cancel`.

    However many tries it takes, `on_event` gets exactly one closing event: `turn.completed` or `turn.failed`.
    `on_answering` is called as soon as the model has begun to answer, and may be called again after that.
    For a CLI that prints no events, `on_output` gets the lines of its stdout and stderr as they come.
    """
    tries: list[CallOutcome] = []
    closing_events: list[Event] = []  # those of the latest try, which are held back
    has_reached_model = False

    def note_answering() -> None:
        nonlocal has_reached_model
        has_reached_model = True
        on_answering()

    def relay(event: Event) -> None:
        if event["type"] in ("turn.completed", "turn.failed"):
            closing_events.append(event)
        else:
            on_event(event)

    def try_once() -> CallOutcome:
        this_request = request
        if tries:
            on_event({"type": "error", "message": f"Trying again: {one_line(tries[-1].text)}"})
            request.start_over()
        if tries and tries[-1].kind == "bad_output":
            note = f"Your last answer could not be used. {tries[-1].text}\nAnswer again, in full."
            this_request = replace(request, prompt=json_answers.joined(request.prompt, note))
        # A CLI may ignore the proxy, or have its model on a local port that its settings do not show.
        is_cut_off = not has_reached_model and [it.kind for it in tries] == ["transient"] * (TRIES - 1)
        leaves_loopback = request.own_ports and sandbox.can_mount and is_cut_off
        if leaves_loopback:
            this_request = replace(this_request, own_ports=False)
        closing_events.clear()
        tokens = set(provider.stored_secrets())
        outcome = _call_once(provider, this_request, sandbox, relay, note_answering, on_output)
        outcome = json_answers.checked(outcome, request.schema)
        if outcome.kind == "answer":
            outcome = replace(outcome, needed_host_network=leaves_loopback)
            on_answering()  # For a CLI that does not stream, this is the first sign.
        elif outcome.out_of_credits:
            outcome = _limit_if_window_is_spent(provider, outcome)
        elif outcome.signed_out and len(tries) + 1 < TRIES:
            # The user's own CLI refreshes a token by replacing its file, while the sandbox still shows the old one.
            replaced = set(provider.stored_secrets()) - tokens
            if replaced or (sandbox.confined and not tries and provider.refresh_sign_in()):
                outcome = replace(outcome, kind="transient")
        tries.append(outcome)
        return outcome

    def seconds_to_wait(state: RetryCallState) -> float:
        if tries[-1].kind == "bad_output":
            return 0
        backoff = _USUAL_RETRY_DELAY * 4.0 ** (state.attempt_number - 1)
        delay = max(backoff, tries[-1].retry_after or 0)
        return delay * provider.settings.retry_delay / _USUAL_RETRY_DELAY  # LOOP_RETRY_DELAY scales every wait.

    outcome = Retrying(
        retry=retry_if_result(_worth_another_try),
        stop=stop_after_attempt(TRIES),
        wait=seconds_to_wait,
        sleep=process.sleep,
        retry_error_callback=lambda _: tries[-1],
    )(try_once)
    outcome = replace(outcome, usage=sum((each.usage for each in tries), Usage()))
    closing = events.completed(outcome.usage) if outcome.kind == "answer" else events.failed(outcome.text)
    if len(tries) == 1 and closing_events and closing_events[-1]["type"] == closing["type"]:
        closing = closing_events[-1]  # The event that Codex printed has more detail than the one made here.
    elif outcome.kind != "answer":
        on_event({"type": "error", "message": outcome.text})
    on_event(closing)
    return outcome


def preflight(provider: Provider, requests: Sequence[Request], sandbox: Sandbox) -> None:
    """Raises UserError unless the CLI is installed, recent enough and signed in, and accepts each request's flags.

    This costs no tokens, because the CLI is given an empty prompt. If that is what it complains about, it has accepted
    the flags.
    """

    def run(request: Request, argv: Sequence[str] = ()) -> SandboxResult:
        empty = replace(request, prompt="", instructions=request.instructions or "Nothing.")
        with _prepared(provider, empty, sandbox) as call:
            return sandbox.run(argv or call.argv, call.policy, cwd=request.cwd, env=call.env, timeout=_CHECK_SECONDS)

    if requests and provider.package:
        installed.require(provider.name, provider.package)
        printed = run(requests[0], [provider.name, "--version"]).stdout
        installed.require_version(provider.name, provider.package, provider.oldest_version, printed)
    if requests:
        provider.check(partial(run, requests[0]))
    if not provider.no_prompt:
        return
    distinct = {(each.access, each.critic, each.model, each.effort, each.schema is None): each for each in requests}
    with ThreadPoolExecutor() as pool:
        for result in pool.map(run, distinct.values()):
            if provider.no_prompt not in result.stderr:
                raise UserError(f"{provider.reader(requests[0]).outcome(result).text} {result.advice}".rstrip())


def _limit_if_window_is_spent(provider: Provider, outcome: CallOutcome) -> CallOutcome:
    """Some plans draw on credits once a usage window is spent. Work can then go on when the window resets."""
    quota = provider.quota()
    if quota and quota.used >= 1 and quota.resets_at:
        return replace(outcome, kind="limit", resets_at=quota.resets_at)
    return outcome


def _worth_another_try(outcome: CallOutcome) -> bool:
    delay = math.inf if outcome.retry_after is None else outcome.retry_after
    return outcome.kind in ("transient", "bad_output") or delay <= LONGEST_RATE_WAIT


def _call_once(
    provider: Provider,
    request: Request,
    sandbox: Sandbox,
    on_event: Callable[[Event], None],
    on_answering: Callable[[], None],
    on_output: Callable[[str], None] | None,
) -> CallOutcome:
    settings = provider.settings
    characters_of_work = 0  # the length of the messages and tool calls that the CLI has reported
    commands = CommandWatch()
    with _prepared(provider, request, sandbox) as call:
        reader = provider.reader(request, call.threads)
        for event in reader.before():
            on_event(event)

        def on_line(line: str) -> bool:
            nonlocal characters_of_work
            for event in reader.feed(line):
                if event["type"] == "item.completed" and event["item"].get("type") != "error":
                    characters_of_work += len(str(event["item"]))
                commands.note(event)
                on_event(event)
            if reader.model_answered:
                on_answering()
            return reader.finished

        result = sandbox.run(
            call.argv,
            call.policy,
            cwd=request.cwd,
            env=call.env,
            stdin=call.stdin,
            timeout=settings.stage_timeout,
            silence=settings.silence_timeout if provider.streams else None,
            on_line=on_line if provider.streams else None,
            on_output=None if provider.streams else on_output,
        )
        outcome = _outcome(provider, reader, result, on_event)
    if outcome.kind == "timeout" and provider.streams:
        limit = settings.stage_timeout if result.ending == "timeout" else settings.silence_timeout
        outcome = commands.explain(outcome, limit)
    sandbox.secrets.learn(provider.stored_secrets(), f"{provider.name}'s sign-in")  # It may have a new token by now.
    if request.log and result.stderr:
        _log(request.log, result.stderr)
    if outcome.usage != Usage():
        return outcome
    # A CLI reports its tokens only at the end of a turn, and a shell command never does. A call that reached the model
    # has spent tokens all the same, so they are estimated.
    if provider.streams:
        reached_the_model, received = characters_of_work > 0, characters_of_work
    else:
        reached_the_model, received = outcome.kind not in ("limit", "needs_user"), len(result.stdout)
    return replace(outcome, usage=Usage.estimate(len(call.stdin), received)) if reached_the_model else outcome


def _outcome(
    provider: Provider, reader: Reader, result: SandboxResult, on_event: Callable[[Event], None]
) -> CallOutcome:
    name, settings = provider.name, provider.settings
    if result.ending in ("timeout", "silence") and (limit := reader.awaited_limit(result)):
        return limit
    if result.ending == "timeout":
        return CallOutcome("timeout", f"{name} ran for over {settings.stage_timeout} s (LOOP_STAGE_TIMEOUT).")
    if result.ending == "silence":
        return CallOutcome("timeout", f"{name} was silent for {settings.silence_timeout} s (LOOP_SILENCE_TIMEOUT).")
    outcome = reader.outcome(result)
    if outcome.kind in ("needs_user", "transient") and result.advice:
        outcome = replace(outcome, text=f"{outcome.text} {result.advice}")
    for event in reader.after(outcome):
        on_event(event)
    return outcome


@contextmanager
def _prepared(provider: Provider, request: Request, sandbox: Sandbox) -> Iterator[Call]:
    """Yields the call with its whole environment and policy."""
    with ExitStack() as stack:
        scratch: list[Path] = []  # holds the temporary folder, once the provider has needed one

        def folder() -> Path:
            if not scratch:
                scratch.append(stack.enter_context(reaper.scratch()))
            return scratch[0]

        request = replace(request, model=request.model or provider.settings.model(provider.name))
        call = provider.call(request, CallSite(sandbox.confined, sandbox.can_mount, folder))
        only_cwd = Policy(writable=(request.cwd,)) if request.changes_files else Policy(readable=(request.cwd,))
        own = Policy(
            readable=(*request.images, *scratch, *provider.credentials()),
            homes=provider.homes(),
            variables=(*provider.variables(), *call.env, *PROXY_VARIABLES),
        )
        history = provider.history(request) if sandbox.confined and request.keeps_thread else Policy()
        policy = (request.policy or only_cwd) | own | history | call.policy
        if request.own_ports:
            policy = own_ports.policy(local_models.ports_in(provider.model_addresses())) | policy
        yield replace(call, env={**request.env, **call.env}, policy=policy)


def _log(path: Path, text: str) -> None:
    with suppress(OSError):  # A failure to log must not lose an answer that was paid for.
        files.append(path, plain(excerpt(text, 20_000)), sync=False)
        if path.stat().st_size > LOG_BYTES:
            path.replace(f"{path}.1")
