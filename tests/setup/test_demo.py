import re

from support import nightloop
from support.planning import on_disk
from support.project import Project


def test_the_demo_tells_its_story_whatever_the_user_has_set(project, home, tmp_path):
    (home / ".gitconfig").write_text("[commit]\ngpgsign = true\n[user]\nuseConfigOnly = true\n")
    mine = {"LOOP_CLI": "gemini", "LOOP_MAX_ATTEMPTS": 1, "LOOP_CHECK": "false", "XDG_DATA_HOME": home / "data"}
    before = on_disk(home), on_disk(project.root)
    said = project.cli("demo", "--keep", tmp_path / "toy", **mine).stdout
    assert "scripted" in said
    assert "printed 2:5, not 2:05" in said
    story = re.findall(r"Task 2 (started|failed|landed|\w+ing$)", said, re.MULTILINE)
    assert story == ["started", "failed", "started", "landed"]
    assert "Convert days to minutes" in said.partition("status")[2]
    assert (on_disk(home), on_disk(project.root)) == before
    toy = Project(tmp_path / "toy", tmp_path / "scratch")
    assert [toy.outcomes(id) for id in "123"] == [["PASS"], ["FAIL", "PASS"], ["FAIL", "PASS"]]
    assert toy.landed() == ["1", "2", "3"]
    assert toy.read("check.sh").startswith("for test")
    assert "holds something" in nightloop("demo", "--keep", toy.root, code=1).stderr


def test_it_runs_without_a_sandbox_and_says_so(no_sandbox, tmp_path):
    (tmp_path / "temp").mkdir()
    assert "runs without the sandbox" in nightloop("demo", env={"PATH": no_sandbox, "TMPDIR": tmp_path / "temp"}).stdout
    assert not list((tmp_path / "temp").iterdir())
