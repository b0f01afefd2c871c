import json
from pathlib import Path

import pytest

from nightloop import importers
from nightloop.backlog import Backlog, lint
from nightloop.errors import UserError
from support import nightloop

EMPTY = Backlog("")
# In each, a is done, and d comes after b and c. The value ends with the titles that can start.
FILES = {
    "spec-kit": (
        "t.md",
        "- [X] T1 a\n- [ ] **T2** [P] b\n- [ ] T2a [P] [US1] c\n- [ ] T4 d\n  Depends on T2–T2a\n",
        "bc",
    ),
    "kiro": ("t.md", "- [x] 1. a\n- [-] 2. g\n  - [ ]* 2.1 b\n  - [ ] 2.10 c\n- [ ] 3. d\n", "bc"),
    "ralphex": ("t.md", "- [ ] no\n### Task 1: a\n- [x] s\n### Task N-1: b\n- [ ] s\n### Task 3: d\n- [ ] s\n", "b"),
    "checklist": ("t.md", "```\n- [ ] no\n```\n- [2026-01-01] no\n- [x] a\n- [ ] b\n- [ ] d\n", "b"),
    "ralphy": (
        "t.yaml",
        "tasks:\n- {title: a, completed: true}\n- {title: b, parallel_group: 1}\n- {title: c, parallel_group: 1}\n- d",
        "bc",
    ),
    "ralph-prd": (
        "t.json",
        '{"userStories": [{"title": "a", "passes": true},\n{"title": "d", "priority": 9}, {"title": "b"}]}',
        "b",
    ),
    "taskmaster": (
        "t.json",
        '{"master": {"tasks": [{"id": 1, "title": "a", "status": "done"}, {"id": "2", "title": "b"},\n'
        '{"id": 3, "title": "d", "dependencies": [2.1]}]}, "next": {"tasks": [{"id": 1, "title": "z"}]}}',
        "b",
    ),
    "beads": (
        "t.jsonl",
        '{"id": "a", "title": "a", "status": "closed"}\n{"id": "g", "title": "g"}\n'
        '{"id": "d", "title": "d", "dependencies": [{"depends_on_id": "g", "type": "blocks"}]}\n'
        '{"id": "b", "title": "b", "dependencies": [{"depends_on_id": "g", "type": "parent-child"}]}\n',
        "b",
    ),
    "github": (
        "t.json",
        '[{"number": 3, "title": "d", "body": "Blocked by #2\\nverify: `x`"}, {"number": 2, "title": "b"},\n'
        '{"number": 1, "title": "a", "state": "CLOSED"}]',
        "b",
    ),
}


def read(name, text, tag=None):
    Path(name).write_bytes(text.encode())
    return importers.read(Path(name), tag)


def merge(reading, backlog=EMPTY, archive=EMPTY):
    return importers.merge(reading, backlog, archive, Path(), files=["**"], verify=["check"])


@pytest.mark.parametrize("format", FILES)
def test_each_format(format):
    name, text, first = FILES[format]
    reading = read(name, text)
    backlog = merge(reading).backlog
    assert (reading.format, lint(backlog)) == (format, [])
    assert [backlog.tasks[id].title for id in backlog.done_ids] == ["a"]
    assert "".join(task.title for task in backlog.runnable()) == first
    assert {task.verify for task in backlog.tasks.values()} == {("check",)}
    assert merge(read(name, "\ufeff" + text.replace("\n", " \r\n"))).backlog.text == backlog.text
    compacted, archived = backlog.compact()
    assert merge(reading, compacted, Backlog(archived)).added == []


# Each task as its id, then x if it is done or ~ if it is set aside, then what it states that it depends on.
IN_THE_WILD = {
    "T1x T2:T1": ("t.md", "### T1: a\n**Status**: Done\n### T2 [P]: b\n**Depends**: T1\n### Checks\n- [ ] step\n"),
    "T1x T2 T3": ("t.md", "### [x] T1 a\n- [ ] [P] T2 b\n- [P] T3 c\n\n- [P] T2 and T3 go together\n- [P] = parallel"),
    "T1~ T2x T3~ T-UI-4": ("t.md", "- [ ] ~~T1~~ a\n- [DONE] T2 b\n- [N/A] T3 c\n- [ ] ✅ T-UI-4 d\n"),
    "T01 T02 T03:T01,T02": ("t.md", "- [ ] T01 a\n- [ ] T02 not blocked by T01\n- [ ] T03 depends on tasks T01-02\n"),
    "T1 T2 T3": ("t.md", "- [ ] T1 a\n  ```sh\n- [ ] T2 b\n  - ```\n    - [ ] T9 no\n    ```\n- [ ] T3 c\n"),
    "1 2 3x": ("t.md", "### Task 1: a\n- [x] s\n### Tests\n- [ ] s\n### Task 2 - b\n### ✅ Task 3: c\n- [x] s\n"),
    "1 2": ("t.md", "# Plan\n## Task list\n### Task 1: a\n**Step 1**\n### Task 2: b\n"),
    "1x 2 3": ("t.md", "## Iteration 7 - notes\n- [x] a\n- [ ] b\n## Later\n- [ ] c\n"),
    "1 2 3~": ("t.md", "> - [ ] a\n\x1b[1m- [o] b\n- [ ] ~~c~~\n- [1] a source\n"),
    "1.1 1.2:1.1": ("t.md", "- [ ] Task 1.1: a\n  - Criteria:\n    - [ ] b\n- [ ] Task 1.2: c\n  - Depends: 1.1\n"),
    "Ax B:A": ("t.json", '{"epics": [{"stories": [{"id": "A", "passes": true}, {"id": "B", "deps": ["a"]}]}]}'),
    "ax b": ("t.json", '{"a": {"description": "c", "passes": true}, "b": {"description": "d", "passes": false}}'),
    "1 2:1": ("t.json", '{"tasks": [{"id": 1}, {"id": 2, "status": "blocked", "dependencies": ["Task 1"]}]}'),
    "7": ("t.json", '{"tasks": [{"id": 1}], "master": {"tasks": [{"id": 7}]}}'),
    "1x 2": ("t.yaml", "- {title: a, completed: true}\n-\n- Add login: with OAuth\n"),
    "3:4,1,2": (
        "t.json",
        '[{"title": "a", "url": "h/3", "body": "Depends on h/4, not blocked by #9\\n## Blocked by\\n- #1 db\\n- #2"}]',
    ),
}


@pytest.mark.parametrize("expected", IN_THE_WILD)
def test_forms_found_in_real_files(expected):
    tasks = read(*IN_THE_WILD[expected]).tasks
    found = [f"{t.id}{'x' * t.done}{'~' * bool(t.aside)}:{','.join(t.depends)}".rstrip(":") for t in tasks]
    assert " ".join(found) == expected
    assert not any(task.title.startswith(("~~ ", "[P]")) for task in tasks)


def test_waits_that_are_no_stated_dependency():
    named = read("t.md", "- [ ] T1 [P] a\n- [ ] T2 [P] b, after T1\n- [ ] T3 [P] c\n")
    assert [task.id for task in merge(named).backlog.runnable()] == ["1", "3"]
    link = '{"id": "%s", "status": "open", "dependencies": [{"depends_on_id": "%s", "type": "waits-for"}]}\n'
    assert len(merge(read("t.jsonl", link % ("a", "b") + link % ("b", "a"))).backlog.runnable()) == 1


def test_two_lists_with_the_same_ids_are_different_tasks():
    text = '[{"id": 1, "title": "a", "status": "open"}]'
    assert merge(read("two.json", text), merge(read("one.json", text)).backlog).added == ["2"]


def test_importing_again_adds_only_what_is_new():
    first = merge(read("TODO.md", "- [ ] a\n- [ ] b\n")).backlog
    again = merge(read("TODO.md", "- [ ] a\n- [ ] new\n- [ ] b\n"), first)
    assert [(again.backlog.tasks[id].title, again.backlog.tasks[id].depends) for id in again.added] == [("new", ("1",))]
    assert importers.find(Path()) == [Path("TODO.md")]


def test_tags():
    name, text, _ = FILES["taskmaster"]
    assert [task.title for task in read(name, text, "next").tasks] == ["z"]
    with pytest.raises(UserError, match="master, next"):
        read(name, text, "other")


def test_a_stated_dependency_beats_the_order():
    backlog = merge(read("t.md", "- [ ] T1 a (depends on T2)\n- [ ] T2 b\n")).backlog
    assert ([task.id for task in backlog.runnable()], lint(backlog)) == (["2"], [])


def test_a_long_chain():
    tasks = [{"id": n, "title": "t", "dependencies": [n + 1] * (n < 10_000)} for n in range(1, 10_001)]
    assert [task.id for task in merge(read("t.json", json.dumps({"tasks": tasks}))).backlog.runnable()] == ["10000"]


ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BAD = {
    "it is empty": ("t.md", ""),
    "no line outside code": ("t.md", "Just prose"),
    "line 2: not valid JSON": ("t.json", '{"tasks":\n[,]}'),
    "not valid YAML": ("t.yaml", "tasks: [a\nb: c"),
    "no character": ("t.yaml", 'tasks: ["\\UFFFFFFFF"]'),
    "levels deep": ("t.json", "[" * 5000 + "]" * 5000),
    "Aliases": ("t.yaml", ALIASES),
    "20,000 tasks": ("t.md", "- [ ] a\n" * 20_001),
    "wait for each other": ("t.md", "- [ ] T1 depends on T2\n- [ ] T2 depends on T1"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_files(message):
    with pytest.raises(UserError, match=message):
        merge(read(*BAD[message]))


def test_the_command():
    Path(".loop-agent").mkdir()
    Path("t.yaml").write_text("tasks:\n- title: a\n  verify: [make a, sudo make]\n")
    shown = json.loads(nightloop("import", "t.yaml", "--dry-run", "--json").stdout)
    assert shown == {"format": "ralphy", "tasks": [{"id": "1", "title": "a", "done": False, "depends": []}]}
    assert "LOOP_CHECK" in nightloop("import", "t.yaml", "--no-agent", code=1).stderr
    backlog = Path(".loop-agent/backlog.md")
    for flags, verify in [([], ("check",)), (["--yes"], ("make a", "check"))]:
        assert "make a" in nightloop("import", "t.yaml", "--no-agent", *flags, env={"LOOP_CHECK": "check"}).stderr
        assert Backlog(backlog.read_text()).tasks["1"].verify == verify
        backlog.unlink()
