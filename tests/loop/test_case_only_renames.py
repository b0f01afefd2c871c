"""A rename that changes only letter case lands whole.

These pass on a disk that folds case too. To run them on one under Linux, give pytest a `--basetemp` there.
"""

import os

import pytest

from nightloop.system import letter_case
from support.project import on_attempt, task

QUICK = ("-j1", "--skip", "plan,review")
FILES = {"Src/Util.txt": "precious\n", "Src/Sub/more.txt": "more\n"}
RENAMES = {
    "file": ("ren Src/Util.txt Src/util.txt", {"Src/util.txt": "precious\n", "Src/Sub/more.txt": "more\n"}),
    "edited file": (
        "ren Src/Util.txt Src/util.txt; echo new > Src/util.txt",
        {"Src/util.txt": "new\n", "Src/Sub/more.txt": "more\n"},
    ),
    "folders": (
        "ren Src src; ren src/Sub src/sub; echo new | tee src/Util.txt src/new.txt",
        {"src/Util.txt": "new\n", "src/new.txt": "new\n", "src/sub/more.txt": "more\n"},
    ),
    "file to folder": (
        "rm Src/Util.txt; mkdir Src/util.txt; echo new > Src/util.txt/a.txt",
        {"Src/util.txt/a.txt": "new\n", "Src/Sub/more.txt": "more\n"},
    ),
    "folder to file": ("rm -r Src/Sub; echo new > Src/sub", {"Src/Util.txt": "precious\n", "Src/sub": "new\n"}),
}
LISTING = "find . -ipath './src/*' -type f | cut -c3- | sort"


def implementer(project, script):
    project.agent(implementer=f'ren() {{ mv "$1" "$1~" && mv "$1~" "$2"; }}\n{script}\necho done')


def on_disk(project):
    """By the listings, since a disk that folds case opens a file under any spelling."""
    paths = (str(path.relative_to(project.root)) for path in project.root.rglob("*") if path.is_file())
    return {path: project.read(path) for path in paths if path.lower().startswith("src/")}


def tracked(project, commit="HEAD"):
    return {path for path in project.git("ls-tree", "-r", "--name-only", commit).split() if "/" in path}


@pytest.fixture(autouse=True)
def sources(project):
    project.commit(FILES)
    project.git("config", "core.ignorecase", "true")


@pytest.mark.parametrize("commit", [1, 0])
@pytest.mark.parametrize("kind", RENAMES)
def test_it_lands_whole_and_the_next_task_sees_it(project, kind, commit):
    script, after = RENAMES[kind]
    project.backlog(task("1", files="**", verify="true"), task("2"))
    implementer(project, f"if [ $LOOP_TASK_ID = 1 ]; then {script}; else {LISTING} > t2.txt; fi")
    project.run(*QUICK, i=1, COMMIT_ON_PASS=commit)
    project.commit({"mine.txt": "mine\n"})
    project.run(*QUICK, COMMIT_ON_PASS=commit)
    assert on_disk(project) == after and set(project.read("t2.txt").split()) == set(after)
    assert tracked(project, "HEAD" if commit else "refs/nightloop/uncommitted/main") == set(after)
    assert not commit or project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("by", ["implementer", "verify"])
def test_a_rename_that_did_not_land_is_not_left_in_the_workspace(project, by):
    rename = "mv Src/Util.txt Src/x; mv Src/x Src/util.txt; mv Src x; mv x src"
    project.backlog(task("1", files="**", verify=f"{rename}; false" if by == "verify" else "false"), task("2"))
    first = rename if by == "implementer" else "touch t1.txt"
    implementer(project, f"if [ $LOOP_TASK_ID = 1 ]; then {first}; else {LISTING} > t2.txt; fi")
    project.run(*QUICK, code=1, LOOP_MAX_ATTEMPTS=1)
    assert set(project.read("t2.txt").split()) == set(FILES) == tracked(project)


@pytest.mark.parametrize("commit", [1, 0])
def test_the_users_edit_under_the_old_spelling_holds_the_work(project, commit):
    project.backlog(task("1", files="**", verify="true"))
    implementer(project, RENAMES["edited file"][0])
    project.write({"Src/Util.txt": "mine\n"})
    assert "Src/Util.txt are in the way" in project.run(*QUICK, code=1, COMMIT_ON_PASS=commit).stdout
    assert on_disk(project) == FILES | {"Src/Util.txt": "mine\n"}


@pytest.mark.parametrize("commit", [1, 0])
def test_a_folder_with_a_file_of_the_users_is_renamed_and_can_be_undone(project, commit):
    script, after = RENAMES["folders"]
    project.backlog(task("1", files="**", verify="true"))
    implementer(project, script)
    project.git("config", "core.ignorecase", "false")
    project.write({"Src/Sub/mine.log": "mine\n"})
    project.run(*QUICK, COMMIT_ON_PASS=commit)
    assert {path: text for path, text in on_disk(project).items() if text != "mine\n"} == after
    project.cli("undo", "1")
    assert on_disk(project) == FILES | {"Src/Sub/mine.log": "mine\n"}


@pytest.mark.parametrize("files", ["Src/Util.txt", "Src/util.txt"])
def test_either_spelling_in_files_covers_the_rename_and_a_repair_keeps_it(project, files):
    project.backlog(task("1", files=files, verify="grep new Src/util.txt"))
    implementer(project, on_attempt(RENAMES["file"][0], "echo new > Src/util.txt"))
    project.run(*QUICK)
    assert project.outcomes() == ["FAIL", "PASS"] and tracked(project) == set(RENAMES["file"][1])


def test_the_users_ignore_rules_still_ignore_case(project):
    project.commit({".gitignore": "*.log\n"})
    project.backlog(task("1"))
    implementer(project, "touch t1.txt Src/BUILD.LOG")
    project.run(*QUICK)
    assert project.outcomes() == ["PASS"] and tracked(project) == set(FILES)


def test_a_folder_that_git_has_under_two_spellings_is_no_rename(project):
    project.write({"src/other.txt": "more\n"})
    blob = project.git("rev-parse", "HEAD:Src/Sub/more.txt")
    project.git("update-index", "--add", "--cacheinfo", f"100644,{blob},src/other.txt")
    project.git("commit", "-qm", "From another disk")
    project.backlog(task("1"))
    project.run(*QUICK)
    assert project.outcomes() == ["PASS"] and tracked(project) == {*FILES, "src/other.txt"}


def test_listings_tell_the_spelling_and_links_are_not_followed(project):
    (project.root / "link").symlink_to("Src")
    project.write({"cafe\u0301": ""})
    paths = ["src/util.txt", "src/Sub/more.txt", "src/gone", "link/util.txt", "app.py", "caf\u00e9"]
    spellings = letter_case.respelled(project.root, paths)
    assert spellings == {
        "src": "Src",
        "src/util.txt": "Src/Util.txt",
        "src/Sub": "Src/Sub",
        "src/Sub/more.txt": "Src/Sub/more.txt",
    }
    assert letter_case.respelled(project.root, paths, others={"Src"}).keys() <= {"src/util.txt"}
    letter_case.rename_back(project.root, spellings)
    assert sorted(os.listdir(project.root / "src")) == ["Sub", "util.txt"] and "src" in os.listdir(project.root)
