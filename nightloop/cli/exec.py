"""`exec`: one headless agent turn on any CLI, with the flags, events and exit codes of `codex exec`."""

import contextlib
import importlib
import json
import mimetypes
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nightloop import providers
from nightloop.agents.project_sandbox import in_users_folder, make_sandbox
from nightloop.cli.shared.options import with_any_project
from nightloop.errors import Interrupted, UserError
from nightloop.providers import CallOutcome, Event, Provider, Request, json_answers, schemas
from nightloop.state.project import Project
from nightloop.state.settings import CLIS
from nightloop.system import files, process
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import plain

EXIT_FAILED = 1  # as in `codex exec`, also for a limit or an interrupt
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)


class _Exec(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`exec review` has flags of its own, so it is handed over before ours are read."""
        parser = self.make_parser(ctx)
        parser.allow_interspersed_args = False
        words = parser.parse_args(list(args))[0].get("words")
        if isinstance(words, tuple) and words[:1] == ("review",) and "--" not in args[: -len(words)]:
            review = importlib.import_module("nightloop.cli.review").main
            with review.make_context("review", [*args[: -len(words)], *words[1:]], parent=ctx.parent) as inner:
                ctx.exit(review.invoke(inner) or 0)
        return super().parse_args(ctx, args)


@click.command(cls=_Exec)
@click.argument("words", nargs=-1, metavar="[PROMPT]")
@click.option("--cli", type=click.Choice(CLIS), help="The agent CLI.")
@click.option("-m", "--model", default="", help="The model.")
@click.option("--effort", default="", metavar="LEVEL", help="The reasoning effort, such as low or high.")
@click.option(
    "-s",
    "--sandbox",
    "mode",
    type=click.Choice(["read-only", "workspace-write"]),
    default="read-only",
    help="workspace-write lets the agent change this folder.",
)
@click.option("-C", "--cd", type=click.Path(exists=True, file_okay=False), help="Work in this folder.")
@click.option("-i", "--image", "images", type=_FILE, multiple=True, help="Attach an image. Repeat for more.")
@click.option("--json", "as_json", is_flag=True, help="Print the events, one JSON object a line.")
@click.option("-o", "--output-last-message", "output", type=_NEW_FILE, help="Save the final message.")
@click.option("--output-schema", "schema", type=_FILE, help="A JSON Schema that the final message must fit.")
@click.option("--last", is_flag=True, help="With resume: the newest thread of this folder.")
@click.option("--skip-git-repo-check", is_flag=True, hidden=True)  # never needed; scripts for Codex pass it
@with_any_project
def main(project: Project, words: tuple[str, ...], as_json: bool, output: Path | None, **flags: Any) -> int:
    """Run one headless agent turn in this folder, read-only unless told otherwise.

    The prompt is the argument, or stdin. With both, stdin is added to the argument.

    `exec resume (ID | --last) [PROMPT]` goes on with a thread. `exec review` is `review`.
    """
    if flags["cd"]:
        with contextlib.chdir(flags["cd"]):
            project = Project.find()
    settings = project.settings(cli=flags["cli"])
    provider = providers.load(settings.cli, settings)
    request = _request(provider, list(words), flags)
    if output:
        output.touch()  # a bad path should fail before the turn is paid for
    sandbox = make_sandbox(project, settings)
    request = replace(request, policy=in_users_folder(sandbox, request.cwd, writable=request.access == "write"))
    process.cancel_on_signals()
    printer = _EventPrinter()
    try:
        require_confinement(sandbox)
        if not provider.streams:  # the others say what is wrong as fast as a check would
            providers.preflight(provider, [request], sandbox)
        outcome = providers.ask(provider, request, sandbox, printer.show if as_json else _print_progress)
    except Interrupted:
        printer.close_tool_calls()
        click.echo("nightloop: interrupted", err=True)
        return EXIT_FAILED
    if outcome.kind != "answer":
        click.echo(f"nightloop: {plain(outcome.text)}", err=True)
        return EXIT_FAILED
    message = _final_message(outcome, request)
    if output:
        output.write_bytes(json_answers.encoded(message))
    if not as_json:
        click.echo(json_answers.encoded(plain(message) if sys.stdout.isatty() else message))
    return 0


def _request(provider: Provider, words: list[str], flags: dict[str, Any]) -> Request:
    cwd = Path(flags["cd"] or ".").resolve()
    thread = _thread(provider, words, flags["last"], cwd)
    images = tuple(path.resolve() for path in flags["images"])
    for image in images:
        if mimetypes.guess_type(image)[0] not in _IMAGE_TYPES:
            raise UserError(f"{image.name} is not a PNG, JPEG, GIF or WebP file. Convert it to one.")
    request = Request(
        prompt="",
        instructions="",
        access="write" if flags["mode"] == "workspace-write" else "read",
        cwd=cwd,
        env=os.environ,
        keeps_thread=True,
        model=flags["model"],
        effort=flags["effort"],
        schema=flags["schema"] and _schema(flags["schema"]),
        images=images,
        resume=thread,
        lean=False,
    )
    return replace(request, prompt=_prompt(words))  # last, since it may wait for stdin


def _thread(provider: Provider, words: list[str], last: bool, cwd: Path) -> str:
    """Takes `resume` and its id off `words`."""
    if words[:1] != ["resume"]:
        if last:
            raise click.UsageError("--last belongs to `exec resume`.")
        return ""
    del words[0]
    if last:
        if thread := provider.last_thread(cwd):
            return thread
        raise UserError(f"{provider.name} has no thread from this folder to resume. Start one without `resume`.")
    if not words or not words[0][:1].isalnum():
        raise click.UsageError("`exec resume` needs the id of a thread, or --last.")
    return words.pop(0)


def _prompt(words: list[str]) -> str:
    if len(words) > 1:
        raise click.UsageError("The prompt must be one argument. Put it in quotes.")
    typed = "" if words == ["-"] else "".join(words)
    piped = ""
    if sys.stdin and (words == ["-"] or not sys.stdin.isatty()):
        piped = _read_stdin()
    if not (typed + piped).strip():
        raise UserError("There is no prompt. Give it as an argument or on stdin.")
    if typed and piped.strip():
        return f"{typed}\n\n<stdin>\n{piped.removesuffix(chr(10))}\n</stdin>"
    return typed or piped


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(files.MAX_TEXT_BYTES + 1)
    if len(data) > files.MAX_TEXT_BYTES:
        raise UserError(f"Stdin is over the limit of {files.MAX_TEXT_BYTES // 1_000_000} MB. Send less.")
    return data.decode("utf-8-sig", "replace")


def _schema(path: Path) -> schemas.Schema:
    try:
        schema = json.loads(files.read_text(path).removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path.name} is not JSON ({error}). Correct it.") from error
    if not isinstance(schema, dict):
        raise UserError(f'{path.name} is not a JSON Schema. Write an object, such as {{"type": "object"}}.')
    schemas.validator(schema)
    return schema


def _final_message(outcome: CallOutcome, request: Request) -> str:
    """With a schema it is the JSON that was checked, without any prose or fence around it."""
    return outcome.text if request.schema is None else json.dumps(outcome.data, ensure_ascii=False)


class _EventPrinter:
    def __init__(self) -> None:
        self._open_calls: dict[str, Event] = {}

    def show(self, event: Event) -> None:
        match event:
            case {"type": "item.started", "item": {"type": "tool_call", "id": str(call)}}:
                self._open_calls[call] = event
            case {"type": "item.completed", "item": {"id": str(call)}}:
                self._open_calls.pop(call, None)
        click.echo(json_answers.encoded(json.dumps(event, ensure_ascii=False, separators=(",", ":"))))

    def close_tool_calls(self) -> None:
        """Codex does so when it is interrupted, but by then nothing reads its output."""
        for started in list(self._open_calls.values()):
            self.show({**started, "type": "item.completed"})


def _print_progress(event: Event) -> None:
    if line := f"thread {event['thread_id']}" if event["type"] == "thread.started" else providers.activity(event):
        click.echo(plain(line), err=True)
