"""The one table of settings. It feeds parsing, `doctor` and the docs."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from nightloop.model import steps

CLIS = ("codex", "gemini", "claude", "command")
STAGES = steps.AGENT_STAGES


def _row(name: str, default: object, meaning: str, *, choices: tuple[str, ...] = (), least: int = 0) -> Any:
    return field(default=default, metadata={"name": name, "meaning": meaning, "choices": choices, "least": least})


class StageChoice(NamedTuple):
    """`LOOP_<STAGE>_CLI`, `_MODEL` and `_EFFORT`. Empty means the usual one."""

    cli: str = ""
    model: str = ""
    effort: str = ""


@dataclass(frozen=True)
class Settings:
    cli: str = _row("LOOP_CLI", "codex", "the agent CLI", choices=CLIS)
    codex_model: str = _row("CODEX_MODEL", "", "Codex's model; empty for its own default")
    gemini_model: str = _row("LOOP_GEMINI_MODEL", "", "Gemini's model; empty for its own default")
    claude_model: str = _row("LOOP_CLAUDE_MODEL", "", "Claude Code's model; empty for its own default")
    gemini_flags: str = _row("LOOP_GEMINI_FLAGS", "", "more flags for Gemini")
    gemini_model_flag: str = _row("LOOP_GEMINI_MODEL_FLAG", "--model", "the flag that names Gemini's model")
    gemini_prompt_arg: bool = _row("LOOP_GEMINI_USE_PROMPT_ARG", False, "give Gemini the prompt as an argument")
    agent_command: str = _row("LOOP_AGENT_COMMAND", "", "the shell command that `--cli command` runs")
    fallback: str = _row("LOOP_FALLBACK", "", "the CLI to go on with during a usage limit", choices=CLIS)
    wait: bool = _row("LOOP_WAIT", False, "sleep through a usage limit instead of exiting 2")
    proposals: str = _row(
        "LOOP_PROPOSALS",
        "",
        "what becomes of a critic's proposal to widen a task's Files or to split it; empty is `wait`",
        choices=("apply", "wait"),
    )
    review: str = _row(
        "LOOP_REVIEW", "test", "whether the critic runs the change, or only reads its diff", choices=("test", "diff")
    )
    jobs: int = _row("LOOP_JOBS", 4, "agents at work at once", least=1)
    verify_jobs: int = _row("LOOP_VERIFY_JOBS", 0, "checks at once; 0 for as many as is safe and fits the machine")
    risk_mode: str = _row("LOOP_RISK_MODE", "safe", "`unattended` has no sandbox", choices=("safe", "unattended"))
    sandbox_paths: str = _row("LOOP_SANDBOX_PATHS", "", "more paths that the sandbox may write, separated by `:`")
    sandbox_read: str = _row("LOOP_SANDBOX_READ", "", "more paths that the sandbox may read, separated by `:`")
    sandbox_network: str = _row(
        "LOOP_SANDBOX_NETWORK",
        "",
        "the loopback of checks and the critic; empty to let the rehearsal choose",
        choices=("private", "host"),
    )
    pass_env: str = _row("LOOP_PASS_ENV", "", "variables that look secret, and that agents and checks get all the same")
    withhold_env: str = _row("LOOP_WITHHOLD_ENV", "", "variables that they never get, and that you are not asked about")
    commit_on_pass: bool = _row("COMMIT_ON_PASS", True, "0 collects passed work in the working tree, uncommitted")
    commit_subject: str = _row(
        "LOOP_COMMIT_SUBJECT", "", "each commit's first line, with `{title}` and `{id}`; empty to follow the history"
    )
    branch_prefix: str = _row("LOOP_REQUIRE_BRANCH_PREFIX", "", "refuse to run on other branches")
    night_branch: bool = _row("LOOP_NIGHT_BRANCH", True, '0 keeps `init` and `run "…"` on the default branch')
    backlog_source: str = _row("LOOP_BACKLOG_SOURCE", "", "who writes the backlog", choices=("generated", "user"))
    check: str = _row("LOOP_CHECK", "", "the project check, run before the branch moves")
    setup: str = _row("LOOP_SETUP", "", "the command that prepares a workspace; empty for the lock file's installer")
    max_attempts: int = _row("LOOP_MAX_ATTEMPTS", 5, "failures in a row that block a task", least=1)
    verify_timeout: int = _row("LOOP_VERIFY_TIMEOUT", 300, "seconds for a verify command or commit hook", least=1)
    stage_timeout: int = _row("LOOP_STAGE_TIMEOUT", 3600, "seconds for an agent call, set-up or first check", least=1)
    silence_timeout: int = _row("LOOP_SILENCE_TIMEOUT", 1200, "seconds that an agent may print nothing; 0 for no limit")
    retry_delay: float = _row("LOOP_RETRY_DELAY", 2.0, "seconds before the first retry; longer waits scale with it")
    run_tokens: int = _row("LOOP_RUN_TOKENS", 0, "tokens after which a run stops; 0 for no limit")
    task_tokens: int = _row("LOOP_TASK_TOKENS", 0, "tokens after which a task is blocked; 0 for no limit")
    evidence_keep_runs: int = _row("LOOP_EVIDENCE_KEEP_RUNS", 10, "runs whose evidence is kept; 0 keeps all")
    evidence_prune_pass: bool = _row("LOOP_EVIDENCE_PRUNE_PASS", True, "drop a landed attempt's prompts and replies")
    progress_size: int = _row("PROGRESS_SIZE_THRESHOLD", 524288, "bytes at which `progress.txt` is trimmed")
    progress_keep: int = _row("PROGRESS_KEEP_ENTRIES", 50, "entries that trimming keeps", least=1)
    notify_urls: str = _row("LOOP_NOTIFY_URLS", "", "Apprise URLs to notify, separated by spaces")
    notify_command: str = _row("LOOP_NOTIFY_COMMAND", "", "a shell command to notify with")
    daily_slots: int = _row("LOOP_DAILY_SLOTS", 20, "visible mode: tasks that may land in a day")
    lease_seconds: int = _row("LOOP_LEASE_SECONDS", 7200, "visible mode: seconds until a claim expires", least=1)

    named_checks: dict[str, str] = field(default_factory=dict)  # such as LOOP_CHECK_LINT -> its command
    stages: dict[str, StageChoice] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # variable -> "flag", "environment" or "config.env"
    warnings: tuple[str, ...] = ()  # such as a name in config.env that means nothing

    def model(self, cli: str) -> str:
        return getattr(self, f"{cli}_model", "")

    def with_only_check(self, name: str, command: str) -> Settings:
        if name == "LOOP_CHECK":
            return replace(self, check=command, named_checks={})
        return replace(self, check="", named_checks={name: command})

    @property
    def checks(self) -> list[str]:
        """The commands of all project checks."""
        return list(filter(None, (self.check, *self.named_checks.values())))

    @property
    def passed(self) -> list[str]:
        return re.findall(r"[\w*]+", self.pass_env)

    @property
    def withheld(self) -> list[str]:
        return re.findall(r"[\w*]+", self.withhold_env)
