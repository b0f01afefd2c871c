"""One whole call to an agent, whichever CLI runs: sandbox, deadlines, retries and a checked answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_attempt

from nightloop.providers import answers, events
from nightloop.providers.base import Call, Provider
from nightloop.providers.turn import Event, Outcome, Request, Usage
from nightloop.system import files, process, reaper
from nightloop.system.sandbox import Policy, Sandbox
from nightloop.system.text import excerpt, one_line, plain

TRIES = 3
LONGEST_RATE_WAIT = 90  # seconds; anything longer is reported as a limit
LOG_BYTES = 2_000_000
_USUAL_RETRY_DELAY = 2.0


def ask(
    provider: Provider, request: Request, sandbox: Sandbox, on_event: Callable[[Event], None] = lambda event: None
) -> Outcome:
    """However many tries it takes, `on_event` gets one closing event. Raises Interrupted after `process.cancel`."""
    tries: list[Outcome] = []
    closing: list[Event] = []

    def relay(event: Event) -> None:
        (closing.append if event["type"] in ("turn.completed", "turn.failed") else on_event)(event)

    def once() -> Outcome:
        again = request
        if tries:
            on_event({"type": "error", "message": f"Trying again: {one_line(tries[-1].text)}"})
        if tries and tries[-1].kind == "bad_output":
            note = f"Your last answer could not be used. {tries[-1].text}\nAnswer again, in full."
            again = replace(request, prompt=answers.joined(request.prompt, note))
        closing.clear()
        tries.append(answers.checked(_try(provider, again, sandbox, relay), request.schema))
        return tries[-1]

    def pause(state: RetryCallState) -> float:
        usual = max(_USUAL_RETRY_DELAY * 4.0 ** (state.attempt_number - 1), tries[-1].retry_after or 0)
        return 0 if tries[-1].kind == "bad_output" else usual * provider.settings.retry_delay / _USUAL_RETRY_DELAY

    outcome = Retrying(
        retry=retry_if_result(_worth_another_try),
        stop=stop_after_attempt(TRIES),
        wait=pause,
        sleep=process.sleep,
        retry_error_callback=lambda _: tries[-1],
    )(once)
    outcome = replace(outcome, usage=sum((each.usage for each in tries), Usage()))
    own = events.completed(outcome.usage) if outcome.kind == "answer" else events.failed(outcome.text)
    on_event(closing[-1] if len(tries) == 1 and closing and closing[-1]["type"] == own["type"] else own)
    return outcome


def preflight(provider: Provider, requests: Sequence[Request], sandbox: Sandbox) -> None:
    """Proves without a token that the CLI is there, signed in and takes each request's flags. Raises UserError."""
    for request in requests:

        def run_empty(request: Request = request) -> process.Result:
            with _prepared(provider, replace(request, prompt="")) as (call, policy):
                return sandbox.run(call.argv, policy, cwd=request.cwd, env={**request.env, **call.env}, timeout=120)

        provider.check(request, run_empty)


def _worth_another_try(outcome: Outcome) -> bool:
    delay = math.inf if outcome.retry_after is None else outcome.retry_after
    return outcome.kind in ("transient", "bad_output") or delay <= LONGEST_RATE_WAIT


def _try(provider: Provider, request: Request, sandbox: Sandbox, on_event: Callable[[Event], None]) -> Outcome:
    settings = provider.settings
    with _prepared(provider, request) as (call, policy):
        reader = provider.reader(call)

        def on_line(line: str) -> bool:
            for event in reader.feed(line):
                on_event(event)
            return reader.finished

        result = sandbox.run(
            call.argv,
            policy,
            cwd=request.cwd,
            env={**request.env, **call.env},
            stdin=call.stdin,
            timeout=settings.stage_timeout,
            silence=settings.silence_timeout if provider.streams else None,
            on_line=on_line if provider.streams else None,
        )
    if request.log and result.stderr:
        _log(request.log, result.stderr)
    if result.ending == "timeout":
        return Outcome("timeout", f"{provider.name} ran for over {settings.stage_timeout} s (LOOP_STAGE_TIMEOUT).")
    if result.ending == "silence":
        return Outcome(
            "timeout", f"{provider.name} was silent for {settings.silence_timeout} s (LOOP_SILENCE_TIMEOUT)."
        )
    return reader.outcome(result)


@contextmanager
def _prepared(provider: Provider, request: Request) -> Iterator[tuple[Call, Policy]]:
    with ExitStack() as stack:
        scratch: list[Path] = []

        def save(name: str, text: str) -> Path:
            if not scratch:
                scratch.append(stack.enter_context(reaper.scratch()))
            files.write_atomic(scratch[0] / name, text, sync=False)
            return scratch[0] / name

        call = provider.call(replace(request, model=request.model or provider.settings.model(provider.name)), save)
        root = request.root or request.cwd
        policy = Policy(
            writable=(root,) if request.access == "write" else (),
            readable=(root, *request.readable, *request.images, *scratch, *provider.credentials()),
            homes=provider.homes(),
        )
        yield call, policy


def _log(path: Path, text: str) -> None:
    with suppress(OSError):  # a lost log line must not lose a paid answer
        files.append(path, plain(excerpt(text, 20_000)), sync=False)
        if path.stat().st_size > LOG_BYTES:
            path.replace(f"{path}.1")
