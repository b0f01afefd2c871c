"""No split or repair makes a reserved path look like one that the owner listed."""

import pytest

from support.project import DEFAULTS, PASS, task, verdict

WRITE = DEFAULTS["implementer"]


def for_task(task_id, script):
    return f'if [ "$LOOP_TASK_ID" = {task_id} ]; then\n{script}\nelse {PASS}; fi'


def split(files):
    parts = [{"title": "One", "files": ["t1.1.txt", files], "verify": "test -f t1.1.txt"}, {"title": "Two"}]
    return for_task(1, verdict("SPLIT_TASK", tasks=parts))


@pytest.fixture(autouse=True)
def applies(project):
    project.env |= {"LOOP_PROPOSALS": "apply", "LOOP_MAX_ATTEMPTS": "1"}


@pytest.mark.parametrize("entry", ["src/**", "src/deep"])
def test_a_part_gets_no_deeper_than_the_owners_pattern(project, entry):
    project.backlog(task("1", files="t1*.txt, src/*", verify="test -f t1.2.txt"))
    project.agent(plan_critic=split(entry), implementer=f"mkdir -p src/deep; echo x > src/deep/AGENTS.md; {WRITE}")
    project.run(code=1)
    assert not project.landed() and "src/deep/AGENTS.md" in project.tasks()["1.1"]["reason"]


def test_the_script_behind_another_tasks_verify_is_the_owners(project):
    project.commit({"check.sh": "exit 1\n"})
    project.backlog(task("1"), task("2", verify="sh check.sh && python3 app.py", depends="Task 1"))
    project.agent(plan_critic=for_task(1, verdict("SCOPE_EXPAND", files=["app.py", "check.sh"])))
    project.run(code=1)
    assert project.tasks()["1"]["reason"].startswith("Only you can add check.sh to Files.")


def test_a_repair_inherits_a_widened_folder_as_widened(project):
    project.takes_last_look = True
    project.commit({".gitignore": "node_modules/\n", "package.json": "{}"})
    project.write({"node_modules/extra/index.js": ""})
    project.backlog(task("1"), task("2"))
    project.agent(
        plan_critic=for_task(2, verdict("SCOPE_EXPAND", files=["lib/"])),
        implementer=f"if [ $LOOP_TASK_ID = 3 ]; then mkdir lib; echo x > lib/conftest.py; echo done; else {WRITE}; fi",
        night_critic=PASS,
    )
    project.run(code=1, LOOP_CHECK="! test -f t2.txt || test -d node_modules/extra")
    assert sorted(project.landed()) == ["1", "2"] and "lib/conftest.py" in project.tasks()["3"]["reason"]
