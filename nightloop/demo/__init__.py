"""Real commands on a toy project, with a script for an agent, sealed off from the user's own set-up."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from nightloop.errors import UserError
from nightloop.state.project import Project
from nightloop.system.git import Git
from nightloop.system.sandbox import Sandbox
from nightloop.system.sandbox.probe import require_confinement

HERE = Path(__file__).parent

_KEPT = re.compile(r"PATH|TERM|COLORTERM|NO_COLOR|COLUMNS|LINES|LANG|LC_\w+|TZ|TMPDIR|NIGHTLOOP_COMMAND")
_GIT_CONFIG = "[user]\nname = Demo\nemail = demo@example.com\n"


@dataclass(frozen=True)
class Scenario:
    introduction: str
    project: Path  # copied, and committed
    state: Mapping[str, Path]  # files for .loop-agent/, by name
    agent: Path  # a shell script
    commands: tuple[str, ...]


@contextlib.contextmanager
def staged(scenario: Scenario, keep: Path | None = None) -> Iterator[str]:
    """Makes the toy project this process's own, in a home of its own. Yields a sentence about the sandbox."""
    if keep and keep.exists() and not (keep.is_dir() and not os.listdir(keep)):
        raise UserError(f"{keep} holds something already. Give --keep a new folder.")
    with tempfile.TemporaryDirectory(prefix="nightloop-demo-") as folder, _sealed(Path(folder, "home")):
        project = Project(keep or Path(folder, "toy"))
        _create(project, scenario)
        try:
            require_confinement(Sandbox(confined=True))
            note = "The script runs in the sandbox, as a real agent would."
        except UserError as error:
            project.configure({"LOOP_RISK_MODE": "unattended"})
            note = f"This demo runs without the sandbox. A real run would stop here and say: {error}"
        with contextlib.chdir(project.root):
            yield note


@contextlib.contextmanager
def _sealed(home: Path) -> Iterator[None]:
    home.mkdir()
    (home / ".gitconfig").write_text(_GIT_CONFIG)
    before = dict(os.environ)
    for name in before:
        if not _KEPT.fullmatch(name):
            del os.environ[name]
    os.environ.update(HOME=str(home), GIT_CONFIG_NOSYSTEM="1")
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _create(project: Project, scenario: Scenario) -> None:
    for source in scenario.project.rglob("*"):  # not `copytree`: an installed package may be read-only
        if source.is_file() and "__pycache__" not in source.parts:
            target = project.root / source.relative_to(scenario.project)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    git = Git(project.root)
    git("init", "-q", "--initial-branch=main")
    git("add", ".")
    git("commit", "-qm", "Start the toy project")
    for name, source in scenario.state.items():
        project.write(project.state / name, source.read_text("utf-8"))
    project.configure(
        {"LOOP_CLI": "command", "LOOP_WAIT": "0", "LOOP_AGENT_COMMAND": scenario.agent.read_text("utf-8")}
    )
