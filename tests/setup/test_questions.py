"""The setup agent's questions and notes, and the choice about proposals."""

import json

import pytest

from support.planning import backlog, drafts, prompt, says, set_up
from support.project import PASS, gate, task

NOTE = "NOTE: I took t2 to be plain text.\n"
ASKS = task("1") + "  - Open question: May the old data go?\n"
DRAFT = NOTE + ASKS + task("2") + "  - Description: It holds one line.\n" + task("3", depends="Task 1")
INIT = ("init", "--cli=command", "--branch-prefix=", "--backlog-source=generated", "--check=")
COMMANDS = [INIT, ("add", "Write t1"), ("import", "TODO.md")]


@pytest.fixture(autouse=True)
def documents(project):
    project.commit({"SPEC.md": "Write t1.\n", "TODO.md": "- [ ] Write t1\n", ".gitignore": "__pycache__/\n"})
    project.cli("init", "--yes", "--no-agent", "--backlog-source=user", "--check=")
    (project.state / "backlog.md").unlink()


def test_an_unanswered_question_holds_up_only_its_task_and_its_dependants(project):
    set_up(project, DRAFT)
    said = project.cli(*INIT, "--yes").stdout
    assert NOTE in said and 'answer 1 "your answer"' in said
    assert "plain text" not in prompt(project, "setup_critic") + backlog(project).text
    project.run("--skip", "plan,review", code=1)
    assert project.landed() == ["2"]
    (need,) = json.loads(project.cli("status", "--json").stdout)["needs"]
    assert (need["kind"], need["reason"]) == ("question", "May the old data go?")
    assert "No task waits" in project.cli("retry", "--all").stdout
    project.cli("answer", "1", "Keep it")
    project.run("--skip", "plan,review")
    assert all(words in project.prompt("implementer") for words in ("May the old data go?", "Keep it"))


@pytest.mark.parametrize("command", COMMANDS[1:], ids=lambda command: command[0])
def test_add_and_import_keep_the_question_and_show_the_note(project, command):
    set_up(project, f"```markdown\n{ASKS}  - NOTE: It is new.\n```\n{NOTE}")
    said = project.cli(*command, code=1).stdout
    assert NOTE in said and said.count("It is new.") == 1 and "May the old data go?" in drafts(project)
    project.cli(*command, "--yes")
    assert backlog(project).tasks["1"].blocked_reason == "May the old data go?"
    assert len(project.calls("setup_agent")) == 1


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_on_a_terminal_the_answer_goes_back_to_the_agent_and_into_the_task(project, terminal, command):
    set_up(project, ASKS, ASKS.replace("Files: t1.txt", "Files: t1.txt, old/"))
    with terminal(project, *command) as child:
        if command == INIT:
            child.reply("Accept / change / reject")
        assert "May the old data go?" in child.reply("Your answer", "Move it, and verify: `by hand`")
        assert "Move it" in child.reply("Accept / edit / reject")
    assert "Move it" in prompt(project, "setup_agent", 2)
    (only,) = backlog(project).tasks.values()
    assert (only.state, only.files, only.verify) == ("pending", ("t1.txt", "old/"), ("test -f t1.txt",))
    assert "Move it" in only.text


def test_an_answer_outlasts_a_usage_limit(project, terminal):
    set_up(project, ASKS)
    project.cli("add", "Write t1", code=1)
    project.agent(setup_agent="exit 75")
    with terminal(project, "add", "Write t1", code=2) as child:
        child.reply("Your answer", "Keep it")
    set_up(project, task("1"))
    project.cli("add", "Write t1", "--yes")
    assert "Keep it" in backlog(project).tasks["1"].text


def test_an_agent_that_can_write_no_task_is_answered_too(project, terminal):
    set_up(project, "BLOCKED: Which language?", task("1"))
    with terminal(project, "add", "Write t1") as child:
        assert "Which language?" in child.reply("Your answer", "Esperanto")
        child.reply("Accept / edit / reject")
    assert "Esperanto" in prompt(project, "setup_agent", 2) and "Esperanto" in prompt(project, "setup_critic")


def test_keys_that_were_typed_earlier_neither_answer_nor_accept(project, terminal):
    project.agent(setup_agent=f"{gate('writing')}\n{says(DRAFT)}", setup_critic=PASS)
    with terminal(project, *INIT, code=1) as child:
        child.reply("Accept / change / reject")
        project.reach("writing")
        child.send("early\n\n")
        project.open("writing")
        child.reply("Your answer", "\n")
        shown = child.reply("Accept / edit / reject", "reject")
    assert all(words in shown for words in ("It holds one line.", "The file exists", "May the old", "plain text"))
    assert not (project.state / "backlog.md").exists() and len(project.calls("setup_agent")) == 1


def test_init_chooses_apply_but_never_over_the_users_choice(project):
    again = ("init", "--yes", "--no-agent", "--backlog-source=user", "--check=")
    assert "LOOP_PROPOSALS=apply" in project.read(".loop-agent/config.env")
    project.write({".loop-agent/config.env": "LOOP_PROPOSALS=wait\n"})
    assert "LOOP_PROPOSALS=wait: " in project.cli(*again).stdout
    assert "apply" not in project.read(".loop-agent/config.env")


def test_run_asks_about_proposals_once_and_only_on_a_terminal(project, terminal):
    project.write({".loop-agent/config.env": "LOOP_WAIT=0\n"})
    project.backlog(task("1", mark="x"))
    project.run()
    with terminal(project, "run", "-i1") as child:
        child.reply("apply that without waiting", "n")
    assert "LOOP_PROPOSALS=wait" in project.read(".loop-agent/config.env")
    with terminal(project, "run", "-i1") as child:
        child.expect_exact("All tasks are done")
