"""What the user writes to the backlog during a run is kept, however they write it."""

import os
import re
import time

import pytest

from nightloop.system import shared_file
from nightloop.system.shared_file import SharedFile
from support.project import DEFAULTS, gate, task

QUICK = ("--skip", "plan,review")


@pytest.mark.parametrize("reopens", [True, False], ids=["echo >>", "cat >>"])
def test_every_line_that_is_appended_during_a_run_is_kept(project, reopens):
    project.backlog(*(task(str(number)) for number in range(1, 13)), task("13", files="**"), "\n## Notes\n")
    last_one_waits = f"[ $LOOP_TASK_ID != 13 ] || {{ {gate('last')}; }}"
    project.agent(implementer=f"{last_one_waits}; {DEFAULTS['implementer']}")
    path, written = project.state / "backlog.md", 0
    with path.open("a", buffering=1) as held_open:
        child = project.start("run", "-i", 13, *QUICK)
        while child.poll() is None and len(project.calls()) < 13:
            written += 1
            if reopens:
                with path.open("a") as file:
                    file.write(f"Note {written}.\n")
            else:
                held_open.write(f"Note {written}.\n")
            time.sleep(0.002)
    project.open("last")
    project.finish(child)
    assert sorted(map(int, re.findall(r"Note (\d+)", path.read_text()))) == list(range(1, written + 1))
    assert len(project.landed()) == 13


def save_by_rename(path):
    path.with_name("new").write_text("theirs\n")
    os.replace(path.with_name("new"), path)


@pytest.mark.parametrize(
    ("write", "is_replaced", "result"),
    [
        (lambda path: path.write_text("old\nmore\n"), True, "ours\nmore\n"),
        (lambda path: path.write_text("theirs\n"), False, "theirs\n"),
        (save_by_rename, False, "theirs\n"),
    ],
)
def test_a_write_in_the_last_instant_before_the_swap_is_kept(tmp_path, monkeypatch, write, is_replaced, result):
    path, exchange = tmp_path / "backlog.md", shared_file._exchange
    path.write_text("old\n")
    monkeypatch.setattr(shared_file, "_exchange", lambda *paths: (write(path), exchange(*paths))[1])
    assert SharedFile(path).replace("old\n", "ours\n") is is_replaced
    assert path.read_text() == result and not list(tmp_path.glob(".*.tmp"))


def test_a_backlog_that_is_a_link_stays_one(project, tmp_path):
    (tmp_path / "mine.md").write_text(task("1"))
    project.state.mkdir()
    (project.state / "backlog.md").symlink_to(tmp_path / "mine.md")
    project.run(*QUICK)
    assert (project.state / "backlog.md").is_symlink() and "] Task" not in (tmp_path / "mine.md").read_text()
