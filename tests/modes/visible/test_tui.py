"""The real Codex TUI against the stand-in, which plays an agent that does as it is told."""

import json
import re
import shlex
import time

import pytest

from support import NIGHTLOOP, OLDEST_CLIS, needs, tui, wait_for
from support.project import task
from support.standin import HANG, Tool

pytestmark = needs("codex", "tmux")

PRIVATE = "my-private-words"
SH = """
const sh = async (cmd, more) => {
  let result = await tools.exec_command({cmd, login: false, yield_time_ms: 30000, ...more}), output = result.output;
  while (result.session_id) output += (result = await tools.write_stdin({session_id: result.session_id})).output;
  return output;
};
const approved = step => sh(`${NL} ${step}`,
  {sandbox_permissions: "require_escalated", justification: `May I ${step}?`, prefix_rule: [NL, step]});
const goals = name => tools[ALL_TOOLS.find(tool => tool.name.endsWith(name)).name];
"""
SET_UP = """
text(await approved("doctor"));
if (ALL_TOOLS.some(tool => tool.name.endsWith("create_goal"))) {
  await goals("create_goal")({objective: await sh(`${NL} heartbeat`)});
  await goals("update_goal")({status: "paused"});
}
text(await sh(`${NL} snapshot`));
"""
ONE_TASK = """
const answer = await sh(`${NL} should-run`);
if (answer.startsWith("yes")) {
  const [, id, workspace] = (await approved("claim")).match(/Claimed task (\\S+).*\\nWorkspace: (.*)/);
  await sh(`echo ${id} > t${id}.txt`, {workdir: workspace});
  text(await approved("submit"));
} else {
  await goals("update_goal")({status: "complete"});
  text(answer);
}
"""


@pytest.fixture
def screen(project, model, home, tmp_path, monkeypatch):
    """The critic is the real Codex too."""
    program = tmp_path / "nightloop"
    program.write_text(f'#!/bin/sh\nNIGHTLOOP_COMMAND=$0 exec {shlex.join(NIGHTLOOP)} "$@"\n')
    program.chmod(0o755)
    project.env = {"NIGHTLOOP_COMMAND": str(program)}
    for name in ("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"):  # the TUI tries one outside host
        monkeypatch.setenv(name, model.url)

    def reply(seen):
        if seen.prompt.startswith("Generate a concise"):
            return {"title": "A title"}
        if "verdict" in json.dumps(seen.body.get("text")):
            return {"verdict": "PASS", "reason": "fine"}
        if seen.results:
            return f"{seen.results[0]}\n\n{PRIVATE}"
        if named := re.search(r"NL stands for `([^`]+)`", seen.prompt if "goal" not in seen.prompt else seen.text):
            script = SET_UP if "Set Nightloop up" in seen.prompt else ONE_TASK
            return Tool("exec", f'// @exec: {{"yield_time_ms": 120000}}\nconst NL = "{named[1]}";{SH}{script}')
        return f"Heard: {seen.prompt}"

    model.reply = reply
    project.backlog(task(1), task(2, depends="Task 1"))
    with tui.running(project.root, home) as running:
        yield running


@pytest.fixture
def attach(project):
    children = []

    def start(*arguments):
        children.append(project.start("attach", *arguments))
        said(project, "Attached")
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


def said(project, text):
    wait_for(lambda: text in (project.scratch / "output").read_text())


def approve_for_good(screen):
    for step in ("claim", "submit"):
        screen.see(f"May I {step}?", "don't ask again")
        screen.press("p")


def assert_no_transcript(project, home):
    kept = [path for folder in (project.state, home / ".local") for path in folder.rglob("*") if path.is_file()]
    assert kept and not [path for path in kept if PRIVATE.encode() in path.read_bytes()]


def test_from_the_pasted_message_to_landed_work(project, screen, model, home):
    backlog = project.read(".loop-agent/backlog.md")
    screen.send(project.cli("bootstrap-message").stdout)
    screen.see("May I doctor?", "Yes, proceed")
    screen.press("y")
    screen.see("Goal: Finish the backlog", "Question: none", "User todo: none", "Agent todo: Task 1")
    assert re.search("ok +sandbox", screen.screen()) and not re.search("^ *problem ", screen.screen(), re.M)
    assert project.read(".loop-agent/backlog.md") == backlog and project.git("status", "--porcelain") == ""
    assert json.loads(project.cli("should-run", "--json").stdout)["slots_spent"] == 0

    if OLDEST_CLIS:
        screen.see("Goal paused")
        screen.send("/goal resume")
        approve_for_good(screen)
        screen.see("PASS: task 1 landed", "PASS: task 2 landed", "no (done)", "Goal achieved")
        assert project.landed() == ["1", "2"]
    else:  # The newest TUI has no goals, so there the heartbeat is an ordinary message.
        screen.send(project.cli("heartbeat").stdout)
        approve_for_good(screen)
        screen.see("PASS: task 1 landed")
        assert project.landed() == ["1"]
    assert_no_transcript(project, home)


def test_attach_lands_two_tasks_once_a_draft_has_rested(project, screen, model, attach, home):
    screen.leave_alone()
    state = sorted(project.state.iterdir())
    assert "would start a turn now" in project.cli("attach", "--check").stdout
    assert sorted(project.state.iterdir()) == state and model.requests == []

    screen.paste(f"half a thought, {PRIVATE}")
    screen.see("half a thought")
    child = attach()
    said(project, "someone typed")
    assert "Another `attach`" in project.cli("attach", code=1).stderr
    time.sleep(1)
    assert model.requests == []

    screen.leave_alone()
    approve_for_good(screen)
    screen.see("PASS: task 1 landed")
    screen.leave_alone()
    project.finish(child)
    screen.see("Nightloop is steering now", "should-run says yes: Task 2", "PASS: task 2 landed", "› half a thought")
    assert project.landed() == ["1", "2"]
    assert_no_transcript(project, home)


def test_esc_pauses_and_a_closed_tui_ends_it(project, screen, model, attach):
    usual = model.reply
    model.reply = lambda seen: HANG if seen.prompt.startswith("Nightloop is steering") else usual(seen)

    def steered():
        return sum(seen.prompt.startswith("Nightloop is steering") for seen in model.requests)

    project.cli("ask", "Which colour?", "--task", "2")
    child = attach("--idle", "0")
    said(project, "Task 2 waits for you: Which colour?")
    wait_for(steered)
    screen.see("esc to interrupt")
    screen.press("Escape")
    said(project, "you pressed Esc")
    screen.send("mine first")
    screen.see("Heard: mine first")
    time.sleep(1.5)
    assert steered() == 1

    child.stdin.write(b"\n")
    child.stdin.flush()
    wait_for(lambda: steered() == 2)
    screen.see("esc to interrupt")
    screen.press("Escape")
    wait_for(lambda: screen.screen().count("Conversation interrupted") == 2)
    screen.send("/quit")
    screen.see("CLOSED")
    assert child.wait(60) == 1 and steered() == 2
    refusal = project.cli("attach", "--check", code=1).stderr
    assert "No Codex TUI is open" in refusal and "bootstrap-message" in refusal


def test_without_a_server_attach_names_the_blocker(project, model):
    project.backlog(task(1))
    refusal = project.cli("attach", code=1).stderr
    assert "No shared app-server" in refusal and "bootstrap-message" in refusal and model.requests == []
