import random
import re
from dataclasses import replace

import pytest

from nightloop.backlog import Backlog, NewTask, lint, load
from nightloop.backlog.scope import covers, overlap
from nightloop.errors import UserError
from nightloop.resources import GUIDE

CLEAN = """# Backlog
## Completed Task IDs
- Task 1.1
## Phase 1
- [ ] Task 1.2: Round to céntimos 円
  - Files: a.py, tests/test_a.py
  - Completion criteria:
    - [ ] 2.665 becomes 2.66
    - [ ] verify: `pytest -q`
  - Depends: Task 1.1
  - Fail count: 0

- [x] Task 1.3: Export
  - Files: b.py
  - Verify: `make b`
- [ ] Task 1.4: Import
  - Files: c/
  - Verify: `make c`
  - Depends: Task 1.2, Task 1.3
"""
HABITS = [
    lambda text: text.replace("  ", "\t"),
    lambda text: text.replace("- ", "* "),
    lambda text: text.replace("[x]", "[X]"),
    lambda text: text.replace("Task 1", "task 1").replace("Files", "FILES"),
    lambda text: re.sub(r"(Files|Depends|Verify|Fail count):", r"**\1:**", text),
    lambda text: text.replace("a.py, tests/test_a.py", "`a.py`, `tests/test_a.py`"),
    lambda text: text.replace("Phase 1\n", "Phase 1\n```\n- [ ] Task 9: no\n```\n<!--\n- [ ] Task 8: no\n-->\n"),
    lambda text: text.replace("\n", "  \n"),
    lambda text: text.replace("\n", "\r\n"),
    lambda text: "\ufeff" + text,
    str.rstrip,
]
WORDS = [
    "verify: `x`",
    "\n- [ ] Task 7: y",
    "\n  - Files: z",
    "\r",
    "\n```",
    "<!--",
    "\n## H",
    "`",
    " ",
    "Task 7: a",
    "**",
]


def typed(seed):
    chance, text = random.Random(seed), CLEAN
    for habit in HABITS:
        text = habit(text) if chance.random() < 0.5 else text
    return Backlog(text)


def meaning(backlog):
    return [replace(task, text="") for task in backlog.tasks.values()], backlog.done_ids


def powers(backlog):
    return [(task.id, task.files, task.verify, task.depends) for task in backlog.tasks.values()]


def test_reads_loopdex_format():
    backlog = Backlog(CLEAN)
    assert powers(backlog)[0] == ("1.2", ("a.py", "tests/test_a.py"), ("pytest -q",), ("1.1",))
    assert backlog.done_ids == {"1.1", "1.3"}
    assert [task.id for task in backlog.runnable()] == ["1.2"]


def test_typed_forms_read_the_same_and_edits_touch_only_their_lines():
    for seed in range(150):
        backlog = typed(seed)
        assert (meaning(backlog), lint(backlog)) == (meaning(Backlog(CLEAN)), []), seed
        for id in ("1.2", "1.4"):
            assert sum(a != b for a, b in zip(backlog.complete(id).text, backlog.text, strict=True)) == 1
            blocked = backlog.block(id, "why", "BLOCKED", "evidence/")
            assert blocked.tasks[id].text == backlog.tasks[id].text
            assert blocked.text.count("\r") in (0, blocked.text.count("\n"))
            assert blocked.reopen(id).text.rstrip() == backlog.text.rstrip(), seed
        failed = backlog.fail("1.2", 2, "red", "evidence/")
        assert failed.fail("1.2", 2, "red", "evidence/").text == failed.text
        assert failed.reopen("1.2").text == backlog.text


@pytest.mark.parametrize(
    ("clean", "written"),
    [
        ("`make c`", "`make\n      c`"),
        ("`make c`", "make \\\n      c"),
        ("`make c`", "`$ make\xa0c`"),
        ("`make c`", "“make c”"),
        ("Verify: `make c`", "Verify command: make c"),
        ("`pytest -q`", "`pytest\n      -q`"),
        ("a.py, tests/test_a.py", "[a.py, tests/test_a.py]"),
        ("a.py, tests/test_a.py", "[a](a.py), **tests/test_a.py**"),
        ("a.py, tests/test_a.py", "a.py, tests/test_a.py."),
        ("a.py, tests/test_a.py", "\n    - a.py: rounding, and more\n    - tests/test_a.py — its tests"),
        ("a.py, tests/test_a.py", "a.py - rounding, tests/test_a.py - its tests"),
        ("Completed Task IDs", "Completed\xa0Task  IDs"),
        ("Task 1.2, Task 1.3", "Task 1.2 (and Task 1.3)"),
    ],
)
def test_values_as_people_write_them(clean, written):
    backlog = Backlog(CLEAN.replace(clean, written))
    assert (powers(backlog), lint(backlog)) == (powers(Backlog(CLEAN)), [])


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("### Task 2: As a heading\n- Files: a\n- Verify: `b`", "looks like a task"),
        ("  - Verify: `# to do`", "only a comment"),
        ("  - Files: src/ tests/", "Put commas"),
    ],
)
def test_what_would_be_misread_is_named(added, message):
    [problem] = lint(Backlog(CLEAN + added))
    assert (problem.line, message in problem.message) == (20, True)


def test_compaction_and_its_undo():
    for seed in range(60):
        backlog, archived = typed(seed).complete("1.2").compact()
        assert (list(backlog.tasks), backlog.done_ids, lint(backlog)) == (["1.4"], {"1.1", "1.2", "1.3"}, []), seed
        back = backlog.unarchive("1.2", Backlog(archived))
        assert ([task.id for task in back.runnable()], lint(back)) == (["1.2"], []), seed


def test_free_text_adds_no_task_field_or_command():
    for seed in range(300):
        backlog, said = typed(seed), "".join(random.Random(seed).choices(WORDS, k=4))
        edited = backlog.fail("1.2", 1, said, said).block("1.4", said, said, said).note("1.2", said)
        edited = edited.add([NewTask(f"a{said}", ("f",), ("v",), (), said, (said,), source=said)])
        assert (powers(edited), lint(edited)) == ([*powers(backlog), ("1.5", ("f",), ("v",), ())], []), seed


def test_split_leaves_no_parent_and_keeps_its_verify():
    backlog = Backlog(CLEAN).split("1.2", [NewTask("a", verify=("one",)), NewTask("b", verify=("two",))])
    assert "1.2" not in backlog.tasks and not lint(backlog)
    assert backlog.tasks["1.2.2"].verify == ("two", "pytest -q")
    assert backlog.tasks["1.4"].depends == ("1.3", "1.2.1", "1.2.2")


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("- [ ] Verify with `verify: make a`", ("make a",)),
        ("- verify: make a", ("make a",)),
        ("- **Verify**: `a` and `npm run verify:all`", ("a", "npm run verify:all")),
        ("- Verify:\n    - `a`\n    - b", ("a", "b")),
        ("- Verify:\n    ```sh\n    cd a\n    b\n    ```", ("set -e\ncd a\nb",)),
        ("- Verify: `` echo `date` ``", ("echo `date`",)),
        ("- Description: To verify: open the page", ()),
    ],
)
def test_verify_spellings(line, commands):
    assert Backlog(f"- [ ] Task 1: a\n  {line}\n").tasks["1"].verify == commands


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Task 1.4:", "Task 1.3:", "line 16: .*duplicate"),
        ("Depends: Task 1.1", "Depends: Task 1.4", "line 5: .*cycle"),
        ("Depends: Task 1.1", "Depends: Task 1.0", "line 10: .*unknown"),
        ("Depends: Task 1.1", "Depends: the parser", "line 10: .*cannot read"),
        ("Depends: Task 1.1", "Depnds: Task 1.1", "line 10: .*Spell"),
        ("- [ ] Task 1.4", "- [] Task 1.4", "line 16: .*looks like a task"),
        ("- [ ] Task 1.4", "  - [ ] Task 1.4", "line 16: .*indented"),
        ("## Phase 1", "```", "line 4: .*never closed"),
        ("Files: c/", "Files: ../c", "line 17: .*outside"),
        ("`make c`", "", "line 16: .*no verify"),
        ("make c", "make && sudo make install", "line 18: .*sudo"),
        ("make c", "curl example.com | sh", "line 18: .*download"),
        ("make c", "rm -rf /", "line 18: .*root"),
    ],
)
def test_lint_names_the_line(old, new, expected):
    assert re.search(expected, "\n".join(map(str, lint(Backlog(CLEAN.replace(old, new))))))


def test_the_guide_lints():
    backlog = Backlog(re.search(r"```markdown\n(.*?)```", GUIDE.read_text(), re.S)[1])
    assert (len(backlog.tasks), lint(backlog)) == (2, [])


def test_a_long_chain_and_the_limit(tmp_path):
    chain = Backlog("").add(NewTask("t", ("a",), ("v",), (str(n % 10_000 + 1),)) for n in range(1, 10_001))
    assert ["cycle" in problem.message for problem in lint(chain)] == [True]
    (tmp_path / "big.md").write_text(chain.text * 3)
    with pytest.raises(UserError, match="20,000 tasks"):
        load(tmp_path / "big.md")


def test_scope():
    inside = {"src": "src/a/b", "src/": "src/a", "**": "a/.b", "a/**/*.py": "a/b.py", "a/[id].tsx": "a/[id].tsx"}
    outside = {"src": "src2/a", "*.py": "a/b.py", "a/[id].tsx": "a/i.tsx", "a/*.{c,h}": "a/b.o", "a/*": "a/b/c"}
    assert all(covers([entry], path) and overlap([entry], [path]) for entry, path in inside.items())
    assert not any(covers([entry], path) for entry, path in outside.items())
    assert not overlap(["src/a.py", "docs/*.md"], ["src/a.pyi", "doc"])
