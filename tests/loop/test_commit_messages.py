"""Commits read like the repository's own, and their words stay words."""

import pytest

from nightloop.attempt import commit_text, github_issue, subject
from nightloop.attempt.subject import Topic, parts
from nightloop.attempt.subject.history import PastCommit
from nightloop.backlog import Backlog
from nightloop.system.git import Repo
from support.project import task, verdict

SCOPED = {"feat(money): add cents": "lib/round.py", "fix(cli): exit 1": "lib/main.py", "chore: tidy up": "Makefile"}
AREAS = {"net/http: close bodies": "net/http/a.go", "os: add Root": "os/b.go", "docs: fix a link": "docs/a.md"}
TICKETS = {"[SHOP-1] Add a cart": "a.py", "[SHOP-7] Fix the cart": "a.py"}


@pytest.mark.parametrize(
    ("past", "topic", "expected"),
    [
        ({}, Topic("Add CSV export.", ["a.py"]), "Add CSV export"),
        ({"use uv": "a", "drop 3.9": "a", "Fix: it": "a"}, Topic("Add CSV export", ["a.py"]), "add CSV export"),
        ({"use uv": "a"}, Topic("GitHub needs a token", ["a.py"]), "GitHub needs a token"),
        ({"Use uv.": "a", "Drop 3.9.": "a"}, Topic("add export", ["a.py"]), "Add export."),
        (SCOPED, Topic("Round evenly", ["lib/round.py", "tests/t.py"], "fix"), "fix(money): round evenly"),
        (SCOPED, Topic("Add CSV export", ["lib/csv.py"], "nonsense"), "feat(money): add CSV export"),
        (SCOPED, Topic("Explain rounding", ["README.md"]), "docs: explain rounding"),
        (SCOPED, Topic("fix(api)!: Drop v1", ["Makefile"], "feat"), "fix(api)!: drop v1"),
        ({"fix(a): x": "s/a.py", "feat(b): y": "s/b.py"}, Topic("Add z", ["s/c.py"]), "feat(c): add z"),
        ({"Fix: Close it": "a", "Feat: Open it": "a"}, Topic("speed up", ["a.py"]), "Perf: Speed up"),
        ({"BUG: close it": "a", "MAINT: tidy": "a"}, Topic("Add z", ["a.py"]), "ENH: add z"),
        (AREAS, Topic("Add Dial", ["net/smtp/c.go", "net/smtp/c_test.go"]), "net/smtp: add Dial"),
        (AREAS, Topic("Fix Root", ["os/b.go"], "fix"), "os: fix Root"),
        ({"[core] Add x": "a.py", "[ui] Add y": "b.py"}, Topic("Fix y", ["b.py"]), "[ui] Fix y"),
        ({"✨ Add x": "a", "♻️ Move x": "a"}, Topic("Fix y", ["a.py"]), "🐛 Fix y"),
        ({":bug: fix: close it": "a"}, Topic("Add z", ["a.py"]), ":sparkles: feat: add z"),
        (TICKETS, Topic("Add tax", ["a.py"], mentions=["loop/shop-12-tax"]), "[SHOP-12] Add tax"),
        (TICKETS, Topic("SHOP-13: Add tax", ["a.py"]), "[SHOP-13] Add tax"),
        (TICKETS, Topic("UTF-8 names work", ["a.py"]), "UTF-8 names work"),
        ({"feat(SHOP-1): add x": "a.py"}, Topic("Add tax", ["a.py"]), "feat: add tax"),
        ({"gh-5: Add x": "a.py"}, Topic("Add tax", ["a.py"], issue="9"), "gh-9: Add tax"),
    ],
)
def test_the_subject_follows_the_history(past, topic, expected):
    assert subject.write(topic, [PastCommit(parts.split(line), [path]) for line, path in past.items()]) == expected


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("It fixes #12, as #13 asked.", "It fixes issue 12, as #13 asked."),
        ("Closes: a/b#3 and resolved GH-4", "Closes: issue 3 of a/b and resolved issue 4"),
        ("Fix https://example.com/a/b/issues/3", "Fix issue 3 of example.com/a/b"),
        ("Docs only [skip ci]", "Docs only (skip ci)"),
        ("x" * 70 + " Co-authored-by: A", "x" * 70 + '\n"Co-authored-by": A'),
        ("This reverts commit abcdef012.", '"This reverts commit" abcdef012.'),
        ("It sends Content-Type: a, in #123456.", "It sends Content-Type: a, in #123456."),
    ],
)
def test_a_summary_stays_text(said, written):
    assert commit_text.paragraph(said) == written


def test_a_night_writes_commits_like_the_projects_own(project):
    for number, line in enumerate(["fix(text): keep it", "feat(text): add it", *["Task 1.4: Old"] * 3]):
        project.commit({"t1.txt": str(number)}, line)
    project.hook("commit-msg", r'printf "\nReviewed at night,\nsee: the log.\n\nChange-Id: I1\n" >> "$1"')
    project.backlog(task(1, title="Round evenly") + "  - Source: https://example.com/a/b/issues/7\n")
    summary = "Totals now round half to even, since rounding up drifted over many rows. Fixes #8."
    project.agent(impl_critic=verdict("PASS", summary=summary, kind="fix"), implementer="echo new > t1.txt; echo done")
    project.run("--skip", "plan")
    assert project.git("log", "-1", "--format=%B").split("\n\n")[:-1] == [
        "fix(text): round evenly",
        "Totals now round half to even, since rounding up drifted over many rows.\nFixes issue 8.",
        "Closes #7",
        "Reviewed at night,\nsee: the log.",
    ]
    assert project.git("log", "-1", "--format=%(trailers:keyonly)").split() == [
        "Loop-Task",
        "Loop-Attempt",
        "Change-Id",
    ]
    project.cli("undo", "1")
    assert project.git("log", "-1", "--format=%s") == 'Revert "fix(text): round evenly"'


def test_only_the_last_task_of_a_github_issue_closes_it(project):
    project.git("remote", "add", "origin", "git@example.com:a/b.git")
    issue = "https://example.com/a/b/issues/7"
    sources = [issue, issue, "https://example.com/c/d/issues/7", "TODO.md #7", "https://example.com/a/b/pull/7"]
    backlog = Backlog("".join(f"{task(id)}  - Source: {source}\n" for id, source in enumerate(sources, 1)))
    lines = [github_issue.closing_line(Repo(project.root), it, backlog) for it in backlog.tasks.values()]
    assert lines == ["", "Closes #7", "Closes c/d#7", "", ""]
