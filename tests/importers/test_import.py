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
    "levels deep": ("t.json", "[" * 5000),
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
