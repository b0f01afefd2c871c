import json

from support.planning import in_turn, on_disk, prompt
from support.project import PASS, verdict


def test_uncommitted_work_is_reviewed_and_left_as_it_is(project):
    project.make_mess()
    (project.root / "app.py").unlink()
    project.agent(impl_critic=in_turn(PASS, verdict("FAIL", "a bug\x1b[2J"), verdict("SPLIT_TASK")))
    before = on_disk(project.root)
    assert project.cli("review", "Tidy the notes").stdout == "PASS: fine\n"
    sent = prompt(project, "impl_critic")
    assert all(text in sent for text in ("+and more", "+edited", "+new", "-VALUE = 1", "Tidy the notes"))
    assert "my.log" not in sent
    assert project.cli("review", code=1).stdout == "FAIL: a bug\n"
    assert json.loads(project.cli("review", "--json", code=1).stdout)["verdict"] == "SPLIT_TASK"
    assert on_disk(project.root) == before


def test_a_commit_and_a_branch(project):
    project.agent(impl_critic=in_turn(PASS))
    project.git("switch", "-qc", "topic")
    project.commit({"one.txt": "first\n"}, "Add one")
    project.commit({"two.txt": "second\n"})
    project.git("switch", "-q", "main")
    project.commit({"later.txt": "later\n"})
    project.git("switch", "-q", "--detach", "topic")
    for arguments in (["--commit", "HEAD~"], ["--base", "main"], ["--commit", "HEAD~2"]):
        project.cli("review", *arguments)
    marks = ("Add one", "+first", "+second", "later.txt", "+VALUE")
    seen = [[mark for mark in marks if mark in prompt(project, "impl_critic", call)] for call in (1, 2, 3)]
    assert seen == [["Add one", "+first"], ["Add one", "+first", "+second"], ["+VALUE"]]


def test_what_never_reaches_the_critic(project):
    assert "no change" in project.cli("review", code=1).stderr
    assert "nowhere is no commit" in project.cli("review", "--base", "nowhere", code=1).stderr
    project.write({"big.txt": "a line\n" * 80_000})
    assert "the critic can read" in project.cli("review", code=1).stderr
    project.write({".env": "KEY=decoy\n"})
    assert ".env is a secret file" in project.cli("review", code=1).stdout
    assert not project.calls()


def test_exec_review_is_the_same_command(project):
    project.write({"new.txt": "new\n"})
    project.agent(impl_critic="""printf '{"verdict": "PASS", "reason": "%s"}' "$LOOP_MODEL" """)
    assert project.cli("exec", "review", "--cli", "command", "-m", "big", LOOP_CLI="gemini").stdout == "PASS: big\n"


def test_the_critic_runs_the_change_in_a_copy_and_its_probe_is_tried(project):
    project.commit({"AGENTS.md": "old\n"})
    project.write({"app.py": "VALUE = 2\n", "AGENTS.md": "new\n"})
    look = '(cat app.py AGENTS.md; git show HEAD~1:app.py) > "$SCRATCH/seen"; rm app.py'
    shown = verdict("FAIL", "It is 2.", probe="cat app.py; false", unchecked="the docs")
    project.agent(impl_critic=f"{look}\n{in_turn(verdict('FAIL', probe='true'), shown)}")
    said = project.cli("review", code=1).stdout
    assert (project.scratch / "seen").read_text() == "VALUE = 2\nold\nVALUE = 1\n"
    assert said.startswith("FAIL: It is 2.") and "VALUE = 2\n[exited 1]\nNot checked: the docs" in said
    assert project.read("app.py") == "VALUE = 2\n"


def test_work_in_a_repository_with_no_commit(project):
    project.git("switch", "-q", "--orphan", "new")
    project.write({"first.txt": "first\n"})
    project.agent(impl_critic=f"test -f first.txt && {PASS}")
    assert project.cli("review").stdout == "PASS: fine\n"
