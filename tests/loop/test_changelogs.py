"""A changelog's entries keep their headings when they are merged, and can be taken out again."""

import pytest

from nightloop.system import merging
from nightloop.system.git import Repo
from support.project import DEFAULTS, Project, gate, task

# What the tip and the change each put between "# Log" and the old release, and what should be there afterwards.
ADDITIONS = {
    "the tip began another section": ("- a\n\n### Fixed\n- x\n", "- b\n", "- a\n- b\n\n### Fixed\n- x\n"),
    "the tip has the section and one more": (
        "### Added\n- a\n\n### Fixed\n- x\n",
        "### Added\n- b\n",
        "### Added\n- a\n- b\n\n### Fixed\n- x\n",
    ),
    "the section is the tip's second": (
        "### Added\n- a\n\n### Fixed\n- x\n",
        "### Fixed\n- y\n",
        "### Added\n- a\n\n### Fixed\n- x\n- y\n",
    ),
    "a release was made meanwhile": (
        "## 2.0\n### Added\n- a\n",
        "### Added\n- b\n",
        "### Added\n- b\n## 2.0\n### Added\n- a\n",
    ),
    "underlined headings": ("- a\n\nFixed\n-----\n- x\n", "- b\n", "- a\n- b\n\nFixed\n-----\n- x\n"),
    "an entry of two lines": ("- a\nmore\n", "- b\n", "- a\nmore\n- b\n"),
}


@pytest.mark.parametrize(("ours", "theirs", "expected"), ADDITIONS.values(), ids=ADDITIONS)
def test_an_entry_stays_under_its_own_heading(project, ours, theirs, expected):
    commits = []
    for text in ("", ours, theirs):
        project.git("checkout", "-q", "--detach", *commits[:1])
        project.commit({"CHANGELOG.md": f"# Log\n{text}## 1.0\n"})
        commits.append(project.git("rev-parse", "HEAD"))
    tree, conflicts = merging.merge(Repo(project.root), commits[2], commits[1])
    assert (project.git("show", f"{tree}:CHANGELOG.md"), conflicts) == (f"# Log\n{expected}## 1.0", [])


@pytest.mark.parametrize("commits", [1, 0])
def test_merged_entries_can_be_undone_one_at_a_time(project, commits):
    project.commit({"web/NEWS.md": "# Log\r\n\r\n## 1.0\r\n"})
    project = Project(project.root / "web", project.scratch)
    project.env["COMMIT_ON_PASS"] = str(commits)
    project.backlog(*(task(id, files=f"t{id}.txt, NEWS.md") for id in "12"))
    entry = r"printf '# Log\r\n\r\n## Next\r\n- t%s\r\n\r\n## 1.0\r\n' $LOOP_TASK_ID > NEWS.md"
    project.agent(implementer=f"{gate('$LOOP_TASK_ID')}; {entry}; {DEFAULTS['implementer']}")
    child = project.start("run", "-i", 2, "--skip", "plan,review")
    for step in (project.reach, project.open):
        step("1")
        step("2")
    project.finish(child)
    first, second = (event["task_id"] for event in project.events("decision"))
    news = project.root / "NEWS.md"
    assert news.read_bytes().decode() == f"# Log\r\n\r\n## Next\r\n- t{first}\r\n- t{second}\r\n\r\n## 1.0\r\n"
    project.cli("undo", first)
    assert news.read_bytes().decode() == f"# Log\r\n\r\n## Next\r\n- t{second}\r\n\r\n## 1.0\r\n"
    assert {id: it["state"] for id, it in project.tasks().items()} == {first: "pending", second: "done"}
