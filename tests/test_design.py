"""The tables that the code is driven by are whole, and its names are not ambiguous."""

import ast
import pkgutil
import shlex
from collections import Counter

import pytest

from nightloop import gates, resources
from nightloop.cli.shared import task_commands
from nightloop.model import actions, steps
from nightloop.views import command_lines
from support import ROOT


@pytest.mark.parametrize("step", steps.ALL, ids=lambda step: step.id)
def test_each_step_has_its_function_and_each_agent_its_prompt(step):
    assert bool(step.function) == bool(step.modes)
    assert not step.function or callable(pkgutil.resolve_name(f"nightloop.{step.function}"))
    assert not step.agent or (step.stage and (resources.AGENTS / f"{step.agent.prompt}.md").exists())
    assert bool(step.stage) == bool(step.label)


def test_each_file_of_gates_is_in_the_list():
    files = {path.stem for path in (ROOT / "nightloop/gates").glob("*.py")} - {"__init__", "finding"}
    assert {gate.__module__.rpartition(".")[2] for gate in gates.GATES} == files


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text()) for path in (ROOT / "nightloop").rglob("*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


@pytest.mark.parametrize(
    "decision",
    [
        actions.Retry("1.2", "it's $HOME"),
        actions.Answer("1", "your answer"),
        actions.Accept("1", ("a b.py", "c")),
        actions.Skip("1", "not now"),
        actions.Undo("1", "`again`", skip=True, force=True),
        actions.Revise("1", "--json should be the default"),
        actions.Restore("1", 2, "old"),
        actions.Pause(),
        actions.Resume(),
        actions.Stop(),
    ],
    ids=lambda decision: type(decision).__name__,
)
def test_the_command_line_that_is_shown_for_a_decision_makes_that_decision(project, monkeypatch, decision):
    from nightloop.cli import nightloop

    project.backlog("")
    made = []
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(task_commands, "decide", lambda _, decision: made.append(decision))
    nightloop.main(shlex.split(command_lines.in_project(decision))[1:], standalone_mode=False)
    assert made == [decision]
