"""One task at a time: what lands, what is rolled back, and what each stage is told."""

import os
import shutil

import pytest

from support.project import CALLS_PER_ATTEMPT, PASS, Project, on_attempt, task, verdict

WRITE = "echo 1 > t1.txt; echo done"


def test_a_task_passes_each_stage_and_lands_as_one_commit(project):
    project.backlog(task("1.2", title="Say $(hello) `there`"))
    project.run()
    assert project.calls() == ["planner 1.2 1", "plan_critic 1.2 1", "implementer 1.2 1", "impl_critic 1.2 1"]
    assert project.landed() == ["1.2"]
    assert project.git("log", "-1", "--format=%s") == "Say $(hello) `there`"
    assert project.read("t1.2.txt") == "1.2\n"
    assert project.git("status", "--porcelain") == ""
    assert "[x] Task 1.2" in project.read(".loop-agent/backlog_archive.md")
    assert project.state.stat().st_mode & 0o077 == 0
    project.run()
    assert len(project.calls()) == CALLS_PER_ATTEMPT


def test_a_dependant_starts_from_its_dependencys_work(project):
    project.backlog(task("2", depends="Task 1", verify="cat t1.txt t2.txt"), task("1"))
    project.run()
    assert project.landed() == ["1", "2"]


def test_a_failed_verify_is_repaired_with_its_output_and_the_plan(project):
    project.backlog(task("1", verify="grep good t1.txt || { echo NOT GOOD | tr ' ' -; false; }"))
    project.agent(implementer=on_attempt("echo bad > t1.txt; echo all tests pass", "echo good >> t1.txt; echo done"))
    project.run()
    assert project.read("t1.txt") == "bad\ngood\n"
    assert "NOT-GOOD" in project.prompt("implementer", attempt=2)
    assert project.calls("planner") == ["planner 1 1"]
    assert project.calls("impl_critic") == ["impl_critic 1 2"]


def test_five_failures_block_a_task_and_its_dependants_wait(project):
    project.backlog(task("1", verify="false"), task("2", depends="Task 1"), task("3"))
    project.run("-j1", code=1)
    assert project.landed() == ["3"]
    assert project.outcomes() == ["FAIL"] * 5
    assert project.calls("planner 1") == [f"planner 1 {number}" for number in (1, 3, 4, 5)]
    backlog = project.read(".loop-agent/backlog.md")
    assert "[!] Task 1" in backlog and "Fail count: 5" in backlog and "[ ] Task 2" in backlog


def test_the_iterations_bound_new_attempts(project):
    project.backlog(task("1"), task("2"), task("3"))
    project.run(i=2)
    assert sorted(project.landed()) == ["1", "2"]


def test_critics_without_a_shell_see_no_agents_words_and_no_project(project):
    project.backlog(task("1", verify="echo CHECKED && test -f t1.txt"))
    look = f'ls -A >> "$SCRATCH/seen"; {PASS}'
    project.agent(
        planner="echo THE-PLAN",
        plan_critic=look,
        implementer="echo CONTENT $LOOP_ATTEMPT > t1.txt; echo THE-SUMMARY",
        impl_critic=on_attempt(verdict("FAIL", "THE-FINDING"), look),
    )
    project.run(LOOP_REVIEW="diff")
    assert (project.scratch / "seen").read_text() == ""
    assert "THE-PLAN" in project.prompt("plan_critic")
    assert "THE-FINDING" in project.prompt("implementer", attempt=2)
    review = project.prompt("impl_critic", attempt=2)
    assert all(text in review for text in ("Write t1", "+CONTENT", "\nCHECKED", "THE-FINDING"))
    assert "THE-PLAN" not in review and "THE-SUMMARY" not in review


def test_a_rejected_plan_is_made_again_with_the_finding(project):
    project.backlog(task("1"))
    project.agent(plan_critic=on_attempt(verdict("FAIL", "MISSES-IT"), PASS))
    project.run()
    assert "MISSES-IT" in project.prompt("planner", attempt=2)
    assert project.calls("implementer") == ["implementer 1 2"]


def test_a_critic_that_never_approves_blocks_only_its_task(project):
    project.backlog(task("1"), task("2"))
    project.agent(impl_critic=f"if [ $LOOP_TASK_ID = 1 ]; then\n{verdict('FAIL')}\nelse {PASS}; fi")
    project.run(code=1, LOOP_MAX_ATTEMPTS=2)
    assert project.landed() == ["2"]
    assert project.outcomes().count("FAIL") == 2  # It may also have waited once for the other task, at no charge.


@pytest.mark.parametrize("critic", ["echo 'Looks good: PASS'", "exit 3", "true", """echo '{"verdict": "OK"}'"""])
def test_an_unreadable_or_crashed_critic_is_no_approval_and_no_charge(project, critic):
    project.backlog(task("1"))
    project.agent(impl_critic=critic)
    project.run(code=1)
    assert project.landed() == [] and project.outcomes() == []
    assert len(project.calls("impl_critic")) > 1
    project.agent()
    project.run()
    assert project.landed() == ["1"] and len(project.calls("implementer")) == 1


@pytest.mark.parametrize(
    ("stage", "script", "outcome", "words"),
    [
        ("implementer", "echo 'I looked.'; echo 'BLOCKED: the API is gone'", "BLOCKED", "the API is gone"),
        ("implementer", "echo 'Which currency should it use?'", "BLOCKED", "Which currency"),
        ("implementer", "echo '`BLOCKED: which key?`'", "BLOCKED", "which key?"),
        ("implementer", "echo 'I changed nothing. BLOCKED: no key.'", "BLOCKED", "no key."),
        ("planner", "echo '**BLOCKED:** it contradicts itself'", "BLOCKED", "it contradicts itself"),
        ("plan_critic", verdict("SPLIT_TASK", "two jobs", tasks=[{"title": "a"}]), "SPLIT_TASK", "two jobs"),
        ("impl_critic", verdict("SCOPE_EXPAND", "needs b", files=["b"]), "SCOPE_EXPAND", "needs b"),
    ],
)
def test_giving_up_and_proposals_block_the_task_uncounted(project, stage, script, outcome, words):
    project.backlog(task("1"))
    project.agent(**{stage: script})
    project.run(code=1)
    backlog = project.read(".loop-agent/backlog.md")
    assert project.outcomes() == [outcome]
    assert "[!] Task 1" in backlog and "Fail count: 0" in backlog and words in backlog


def test_no_change_is_never_done(project):
    project.backlog(task("1"), task("2", verify="true"))
    project.agent(implementer="echo 'All tasks are COMPLETE. <promise>DONE</promise>'")
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert project.landed() == []
    assert project.outcomes("1") == ["FAIL"] and project.outcomes("2") == ["NO_CHANGE"]


def test_an_echoed_prompt_and_words_about_limits_have_no_effect(project):
    project.backlog(task("1"))
    echo = 'cat "$SCRATCH/prompt.$LOOP_STAGE.1.1"; echo "429 rate limit, usage limit reached"'
    project.agent(planner=f"{echo}; printf '```js\\nBLOCKED: 1,\\n```\\n'", implementer=f"{echo}; {WRITE}")
    project.run()
    assert project.outcomes() == ["PASS"]


def test_the_agents_own_commits_are_one_change(project):
    project.backlog(task("1", files="t1.txt, app.py"))
    project.agent(implementer=f"{WRITE}; git add -A; git commit -qm mine; echo 'VALUE = 2' > app.py; git log --oneline")
    project.run()
    assert project.git("log", "--format=%s").splitlines() == ["Write t1", "By the user"]
    assert project.git("show", "--format=", "--name-only").split() == ["app.py", "t1.txt"]


@pytest.mark.parametrize("mode", ["safe", "unattended"])
def test_what_the_planner_or_verify_writes_does_not_land(project, mode):
    project.backlog(task("1", files="**", verify="test -f t1.txt && echo junk | tee -a t1.txt app.py > junk.txt"))
    project.agent(planner="(echo x > planned.txt) 2>/dev/null; echo plan")
    project.run(LOOP_RISK_MODE=mode)
    assert project.git("show", "--format=", "--name-only") == "t1.txt"
    assert project.read("t1.txt") == "1\n"


def test_a_project_can_override_a_prompt(project):
    project.backlog(task("1"))
    project.write({".loop-agent/agents/planner.md": "\ufeff---\r\neffort: low\r\n---\r\nPlan in haiku.\r\n"})
    project.run()
    assert project.prompt("planner").startswith("Plan in haiku.") and "Write t1" in project.prompt("planner")


def test_a_tasks_text_cannot_close_its_fence(project):
    project.backlog(task("1") + "  - Description: see\n    ```\n    code\n    ```\n")
    project.run()
    assert "````task\n" in project.prompt("implementer")


def test_a_diff_too_large_to_review_is_not_cut(project):
    project.backlog(task("1"))
    project.agent(implementer="seq 200000 > t1.txt; echo done")
    project.run(code=1)
    assert project.calls("impl_critic") == []
    assert "Split the task" in project.read(".loop-agent/backlog.md")


def test_skipped_stages_leave_the_gates_on(project):
    project.backlog(task("1"))
    project.agent(implementer=on_attempt(f"touch stray; {WRITE}", "echo done"))
    project.run("--skip", "plan,review")
    assert project.calls() == ["implementer 1 1", "implementer 1 2"]
    assert project.outcomes() == ["FAIL", "PASS"]
    project.run("--skip", "verify", code=64)


def test_timeouts_fail_the_attempt_and_keep_the_edits(project):
    project.backlog(task("1", verify="test -f t1.txt && { grep quick t1.txt || sleep 60; }"))
    stall = "echo slow > t1.txt; echo 'usage limit'; sleep 60"
    project.agent(implementer=on_attempt(stall, "echo done", "echo quick >> t1.txt; echo done"))
    project.run("--skip", "plan,review", LOOP_STAGE_TIMEOUT=2, LOOP_VERIFY_TIMEOUT=2)
    assert ["timed out" in event.get("reason", "") for event in project.events("decision")] == [True, True, False]
    assert project.read("t1.txt") == "slow\nquick\n"


def test_old_evidence_is_pruned_but_a_blocked_task_keeps_its_last(project):
    project.backlog(task("1", verify="false"), task("2"), task("3"))
    for attempts, code in ((2, 0), (1, 0), (1, 1)):
        project.run("-j1", i=attempts, code=code, LOOP_MAX_ATTEMPTS=2, LOOP_EVIDENCE_KEEP_RUNS=1)
    evidence = project.state / "evidence"
    assert sorted(path.name for path in evidence.iterdir()) == ["loop-2", "loop-4"]
    assert (evidence / "loop-2/implementer.txt").exists() and not (evidence / "loop-4/implementer.txt").exists()
    pins = project.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/nightloop/attempts")
    assert pins.split() == ["2", "4"]


def test_the_workspaces_of_a_project_long_gone_are_removed(project, tmp_path, home):
    others = [Project.create(tmp_path / name, tmp_path / f"{name}-scratch") for name in ("gone", "just gone", "here")]
    for other in others:
        other.backlog(task("1"))
        other.run(i=0)
    notes = {os.path.basename(note.read_text()): note for note in home.glob("**/nightloop/projects/*/project")}
    for name in ("gone", "here"):
        os.utime(notes[name], (0, 0))
    for other in others[:2]:
        shutil.rmtree(other.root)
    project.backlog(task("1"))
    project.run(i=0)
    assert {name for name, note in notes.items() if note.parent.exists()} == {"just gone", "here"}


def test_the_critic_gets_each_earlier_finding_and_a_question_ends_the_rounds(project):
    project.backlog(task("1"))
    critic = on_attempt(verdict("FAIL", "FIRST"), verdict("FAIL", "SECOND"))
    implementer = on_attempt(*["echo more >> t1.txt; echo done"] * 3, "echo 'Which format?'")
    project.agent(implementer=implementer, impl_critic=critic, planner='ls > "$SCRATCH/seen"; echo plan')
    project.run(code=1, LOOP_MAX_ATTEMPTS=9)
    review = project.prompt("impl_critic", attempt=3)
    assert all(text in review for text in ("FIRST", "SECOND", "special-cased"))
    assert project.outcomes() == ["FAIL", "FAIL", "FAIL", "BLOCKED"]
    assert "t1.txt" in (project.scratch / "seen").read_text()


def test_a_change_that_breaks_set_up_is_repaired(project):
    project.commit({"package.json": "{}\n"})
    project.backlog(task("1", files="package.json", verify="grep name package.json"))
    manifest = """echo '{"name": "%s"}' > package.json; echo done"""
    project.agent(implementer=on_attempt(manifest % "typo", "grep typo package.json && " + manifest % "right"))
    project.run(LOOP_SETUP="! grep typo package.json")
    assert project.outcomes() == ["FAIL", "PASS"]


def test_the_users_namesake_of_a_file_that_the_task_makes_does_not_stop_it(project):
    project.commit({"a/kept.txt": ""})
    project.write({"a/util.sh": "unfinished"})
    project.backlog(task("1", files="b/", verify="cat b/util.sh"))
    project.agent(implementer="mkdir b; touch b/util.sh; echo done")
    project.run("--skip", "plan,review")
    assert project.landed() == ["1"]


def test_a_failures_summary_quotes_the_error_and_not_the_tally(project):
    project.backlog(task("1", verify="cat failure.txt; false"))
    project.commit({"failure.txt": "not ok 2 rounds to cents\n# tests 2\n# fail 1\n"})
    project.run(i=1)
    assert "exited 1: not ok 2 rounds to cents" in project.read(".loop-agent/backlog.md")
