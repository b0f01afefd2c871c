"""Any other CLI, as a shell command: the prompt on stdin, the answer on stdout."""

import re
import uuid

from nightloop.errors import UserError
from nightloop.providers import events
from nightloop.providers.base import Call, CallSite, Provider, Reader, Run
from nightloop.providers.call_types import CallOutcome, Event, Request
from nightloop.providers.json_answers import joined, schema_note
from nightloop.system.process import Result
from nightloop.system.text import one_line

EXIT_LIMIT = 75
_RESET = re.compile(r'"resets_at"\s*:\s*(\d{1,11}(?:\.\d+)?)\s*[,}]')


class Command(Provider):
    name = "command"
    streams = False

    def call(self, request: Request, site: CallSite) -> Call:
        if request.resume:
            raise UserError("`--cli command` keeps no threads to resume. Put the earlier turn in the prompt.")
        env = {
            "LOOP_MODEL": request.model,
            "LOOP_EFFORT": request.effort,
            "LOOP_IMAGES": "\n".join(map(str, request.images)),
        }
        return Call(["sh", "-c", self.settings.agent_command], _prompt(request), env)

    def reader(self, request: Request) -> Reader:
        return _PlainOutputReader()

    def check(self, run: Run) -> None:
        if not self.settings.agent_command.strip():
            raise UserError("`--cli command` has no command to run. Set LOOP_AGENT_COMMAND to one.")
        if (parsed := run(["sh", "-n", "-c", self.settings.agent_command])).code:
            raise UserError(f"The shell cannot read LOOP_AGENT_COMMAND ({one_line(parsed.stderr)}). Correct it.")

    def billing(self) -> str:
        return "LOOP_AGENT_COMMAND decides what is billed; token counts are estimates."


def _prompt(request: Request) -> str:
    return joined(request.instructions, request.prompt, schema_note(request))


class _PlainOutputReader(Reader):
    def before(self) -> list[Event]:
        return events.opening(str(uuid.uuid4()))

    def after(self, outcome: CallOutcome) -> list[Event]:
        return [events.item("completed", 0, "agent_message", text=outcome.text)] if outcome.kind == "answer" else []

    def outcome(self, result: Result) -> CallOutcome:
        if result.code == 0:
            return CallOutcome("answer", result.stdout.strip())
        if result.code == EXIT_LIMIT:
            reset = _RESET.search(result.stdout)
            text = "LOOP_AGENT_COMMAND reported a usage limit."
            return CallOutcome("limit", text, resets_at=float(reset[1]) if reset else None)
        output = one_line((result.stderr.strip() or result.stdout)[-300:]) or "no output"
        if result.code in (126, 127):
            return CallOutcome(
                "needs_user", f"LOOP_AGENT_COMMAND cannot run ({output}). Install it, or correct the setting."
            )
        return CallOutcome("transient", f"LOOP_AGENT_COMMAND exited with {result.code}: {output}")


PROVIDER = Command
