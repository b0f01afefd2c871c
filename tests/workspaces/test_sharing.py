"""What set-up and trusted checks leave is kept once, and serves every workspace."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from nightloop.system.workspace import Workspace
from nightloop.system.workspace.store import Store
from support import needs, program, put

COUNT = 'echo ran >> "$SCRATCH/set-ups"'


@pytest.fixture(params=["overlays", "no overlays"])
def each_bubblewrap(request, tmp_path, monkeypatch):
    if request.param == "no overlays":
        refusal = 'case " $* " in *" --overlay-src "*) exit 1; esac'
        program(tmp_path / "old/bwrap", f'{refusal}\nPATH=${{PATH#*:}} exec bwrap "$@"')
        monkeypatch.setenv("PATH", f"{tmp_path}/old:{os.environ['PATH']}")


def set_ups(project):
    return len((project.scratch / "set-ups").read_text().split())


def another(bench, number, commit=None):
    workspace = Workspace(bench.workspace.config, bench.folder.with_name(f"w{number}"), number)
    workspace.prepare(commit or bench.commit)
    return workspace


def output(workspace, command, **options):
    result = workspace.shell(command, 120, **options)
    assert result.ok, result.stdout
    return result.stdout.strip()


def test_workspaces_that_start_together_wait_for_one_set_up(bench, project, each_bubblewrap):
    project.commit({"pyproject.toml": ""})
    project.write({"node_modules/same": "same\n", "node_modules/old": "", "node_modules/edited": "before\n"})
    edit = "cd node_modules; rm old; echo after > edited; mkdir .cache; echo client > .cache/client"
    bench.open(setup=f"{COUNT}; mkdir -p ~/.cache/pypoetry; echo env | tee made ~/.cache/pypoetry/env; {edit}")
    with ThreadPoolExecutor() as threads:
        workspaces = list(threads.map(lambda number: another(bench, number), (2, 3, 4)))
    show = "cat made ~/.cache/pypoetry/env node_modules/* node_modules/.cache/*; test ! -e node_modules/old"
    for workspace in workspaces:
        assert output(workspace, show).split() == ["env", "env", "after", "same", "client"]
        output(workspace, "echo evil | tee made ~/.cache/pypoetry/env node_modules/edited")
        workspace.prepare(bench.commit)
        assert output(workspace, show).split() == ["env", "env", "after", "same", "client"]
    assert set_ups(project) == 1


@pytest.mark.parametrize("copy", ["cp schema made", "mkdir d; ln schema d; cp d/schema made; rm -r d"])
def test_a_set_up_on_a_rejected_change_serves_no_other_tree(bench, project, copy):
    project.commit({"schema": "old\n"})
    base = bench.start(setup=f"{COUNT}; {copy}").commit
    bench.change("echo new > schema")
    assert output(another(bench, 2, base), "cat made") == "old"
    assert output(another(bench, 3), "cat made") == "new"
    assert set_ups(project) == 2


def test_a_set_up_that_asks_for_its_worker_is_not_shared(bench, project):
    project.commit({"set-up.sh": "echo $LOOP_WORKER > made\n"})
    bench.start(setup="sh set-up.sh")
    assert output(another(bench, 2), "cat made") == "2"


def test_a_stored_set_up_that_lost_its_contents_is_made_again(bench, project):
    bench.start(setup="echo good > made")
    (stored,) = (path for path in bench.folder.parent.glob("store/set-ups/entries/*/files/*") if not path.suffix)
    stored.write_text("")
    assert output(another(bench, 2), "cat made") == "good"


def test_what_checks_of_the_base_add_to_a_cache_adds_up_for_all(bench, project, home, each_bubblewrap):
    put({home / ".cache/pip/users": "", home / ".cache/pip/gone": "", home / ".cache/pip/renewed/old": ""})
    project.commit({"requirements.txt": ""})
    assert bench.start().workspace.is_cold
    steps = ("rm -r gone renewed; mkdir renewed a; touch renewed/1 a/1; chmod 555 a", "touch renewed/2", "touch last")
    for number, step in enumerate(steps, 2):
        workspace = another(bench, number)
        output(workspace, f"cd ~/.cache/pip; {step}", keep_caches=True)
        workspace.save_builds(bench.commit)
    output(workspace, "touch ~/.cache/pip/unsaved", keep_caches=True)
    workspace.prepare(bench.commit)
    for each in (workspace, another(bench, 5)):
        assert not each.is_cold
        found = output(each, "cd ~/.cache/pip; find * -type f | sort")
        assert found.split() == ["a/1", "last", "renewed/1", "renewed/2", "users"]


@needs("make")
def test_a_build_folder_serves_a_newer_workspace_and_hides_no_change(bench, project):
    project.commit({"Cargo.toml": "", "a": "1\n", "b": "1\n"})
    project.commit({"Makefile": "all: target/a target/b\ntarget/%: %\n\t@mkdir -p target; cp $< $@; echo $<\n"})
    assert bench.start().sh("make") == "a\nb"
    bench.workspace.save_builds(bench.commit)
    bench.change("echo 2 > b")
    bench.sh("touch target/other")  # A check that leaves the product of the old `b` in place.
    bench.workspace.save_builds(bench.commit)
    assert output(another(bench, 2), "git diff-index --quiet HEAD && make") == "b"


def test_the_store_drops_what_is_unfinished_or_old_but_nothing_that_is_held(tmp_path):
    store = Store(tmp_path / "store", spare=1)

    def add(key):
        with store.add(key) as entry:
            (entry.folder / "file").write_text(key)
            assert key != "fails"
        return entry

    held = add("held")
    with pytest.raises(AssertionError):
        add("fails")
    assert not store.newest("fails")
    for key in ("old", "spare", "new"):
        os.utime(add(key).folder, (len(key), len(key)))
    assert {path.read_text() for path in tmp_path.glob("store/entries/*/file")} == {"held", "spare", "new"}
    assert store.newest("held").name == held.name
