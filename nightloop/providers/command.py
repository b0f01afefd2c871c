"""Any other CLI, as a shell command: the prompt on stdin, the answer on stdout."""

import os
import re
import uuid
from pathlib import Path

from nightloop.errors import UserError
from nightloop.providers import events
from nightloop.providers.base import Call, CallSite, Provider, Reader, Run
from nightloop.providers.call_types import CallOutcome, Event, Request
from nightloop.providers.json_answers import joined, schema_note
from nightloop.providers.local_models import LOCAL_MODEL_SERVERS
from nightloop.system.process import Result
from nightloop.system.sandbox import Alias, Policy, grants, toolchains
from nightloop.system.sandbox.policy import ELSEWHERE, elsewhere
from nightloop.system.text import one_line

EXIT_LIMIT = 75
_MODEL_KEYS = """
    OPENAI_API_KEY CODEX_API_KEY CODEX_ACCESS_TOKEN ANTHROPIC_*_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_*
    AWS_BEARER_TOKEN_BEDROCK GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_GENERATIVE_AI_API_KEY GOOGLE_CLOUD_ACCESS_TOKEN
    AZURE_OPENAI_API_KEY AZURE_API_KEY OPENROUTER_API_KEY MISTRAL_API_KEY DEEPSEEK_API_KEY GROQ_API_KEY XAI_API_KEY
    TOGETHER_API_KEY FIREWORKS_API_KEY COHERE_API_KEY CEREBRAS_API_KEY MOONSHOT_API_KEY DASHSCOPE_API_KEY ZAI_API_KEY
    OLLAMA_API_KEY LLM_API_KEY CURSOR_API_KEY AMP_API_KEY OPENCODE_API_KEY FACTORY_API_KEY
"""
_OTHER_CLIS_INSTRUCTIONS = """
    AGENT.md QWEN.md CRUSH.md copilot-instructions.md .cursor .cursorrules .windsurf .windsurfrules .clinerules .roo
    .kiro .qwen .opencode opencode.json .goosehints .aider.conf.yml .factory
"""
_MODEL_ADDRESS = re.compile(r"\w*(_API_BASE|(OPENAI|ANTHROPIC|GEMINI|OLLAMA|LLM|LM_?STUDIO)\w*_(URL|HOST|ENDPOINT))")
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
        command = self.settings.agent_command
        named = grants.named_by(command, request.cwd)
        policy = toolchains.granting(named)
        if covered := request.policy and request.policy.workspace:  # The user's script in the checkout is still theirs.
            inside = [path for path in named if path.is_relative_to(covered.at) and path.is_file()]
            policy |= Policy(aliases=tuple(Alias(path, elsewhere(path)) for path in inside))
            for path in inside:
                command = re.sub(rf"(?<![\w/]){re.escape(str(path))}", f"{ELSEWHERE}\\g<0>", command)
        return Call(["sh", "-c", command], _prompt(request), env, policy)

    def instruction_names(self) -> list[str]:
        return _OTHER_CLIS_INSTRUCTIONS.split()

    def model_addresses(self) -> list[str]:
        named = (value for name, value in os.environ.items() if _MODEL_ADDRESS.fullmatch(name))
        return [os.path.expandvars(self.settings.agent_command), *named, *LOCAL_MODEL_SERVERS.values()]

    def variables(self) -> list[str]:
        """It could be any vendor's CLI. The user means it to have a variable that the command spells out."""
        return [*_MODEL_KEYS.split(), *re.findall(r"\$\{?(\w+)", self.settings.agent_command)]

    def reader(self, request: Request, threads: Path | None = None) -> Reader:
        return _PlainOutputReader(may_not_know_the_stage=request.is_optional)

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
    def __init__(self, *, may_not_know_the_stage: bool) -> None:
        super().__init__()
        self._may_not_know_the_stage = may_not_know_the_stage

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
        if self._may_not_know_the_stage:  # Waiting would not help, and it may still serve every other stage.
            return CallOutcome("bad_output", f"LOOP_AGENT_COMMAND exited with {result.code}: {output}")
        if result.code in (126, 127):
            return CallOutcome(
                "needs_user", f"LOOP_AGENT_COMMAND cannot run ({output}). Install it, or correct the setting."
            )
        return CallOutcome("transient", f"LOOP_AGENT_COMMAND exited with {result.code}: {output}")


PROVIDER = Command
