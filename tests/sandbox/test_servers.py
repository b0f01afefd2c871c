"""A check never tests someone else's server."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from support import put, wait_for
from support.project import gate, task

GET = "python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1], timeout=20).read().decode())'"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serving(port):
    return f"python3 -m http.server -b 127.0.0.1 {port} > /dev/null 2>&1 &"


def smoke_test(port):
    """It starts a server of its own, and does not notice if the port is taken."""
    fetch = f"until {GET} http://127.0.0.1:{port}/page > /tmp/page; do sleep 0.05; done"
    return f"{serving(port)}\n{fetch}; grep healthy /tmp/page\n"


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def serve(folder, python=sys.executable):
            port = free_port()
            argv = [python, "-m", "http.server", "-b", "127.0.0.1", str(port)]
            server = stack.enter_context(subprocess.Popen(argv, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(server.kill)
            wait_for(lambda: answers(port))
            return port

        yield serve


@pytest.mark.parametrize("where", ["checkout", "another worktree", "an editable tool"])
def test_the_users_dev_server_cannot_pass_a_broken_change(project, serve, tmp_path, where):
    project.commit({"page": "healthy\n"})
    if where == "another worktree":
        project.git("worktree", "add", "-q", str(tmp_path / "feature"))
        port = serve(tmp_path / "feature")
    elif where == "an editable tool":
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "tool"], check=True)
        put({next(tmp_path.glob("tool/lib/*/site-packages")) / "app.pth": f"{project.root}\n"})
        put({tmp_path / "elsewhere/page": "healthy\n"})
        port = serve(tmp_path / "elsewhere", tmp_path / "tool/bin/python")
    else:
        port = serve(project.root)
    project.commit({"smoke.sh": smoke_test(port)})
    project.backlog(*(task(n, files="page", verify="sh smoke.sh") for n in (1, 2)))
    project.night("[ $LOOP_TASK_ID = 1 ] && echo broken > page || echo still healthy > page", code=1)
    assert project.landed() == ["2"]


def test_nor_can_a_neighbouring_tasks(project):
    port = free_port()
    project.commit({"page": "healthy\n", "smoke.sh": smoke_test(port)})
    project.backlog(task(1, files="page", verify="sh smoke.sh"), task(2))
    breaks, serves = f"{gate('edit')}; echo broken > page", f"{serving(port)} {gate('serve')}; touch t2.txt"
    project.agent(implementer=f"if [ $LOOP_TASK_ID = 1 ]; then {breaks}; else {serves}; fi; echo done")
    child = project.start("run", "-i", 2, "--skip", "plan,review")
    wait_for(lambda: answers(port))
    project.open("edit")
    wait_for(project.outcomes)
    project.open("serve")
    project.finish(child)
    assert project.outcomes() == ["FAIL"]


def test_a_service_stays_reachable_and_is_named(project, serve, outside):
    used, unused = serve(outside), serve(outside)
    project.backlog(task(1))
    check = f"{GET} http://localhost:{used}/"
    said = project.night("touch t1.txt", LOOP_CHECK=check)
    assert "A check used " in said
    for text in (said, project.cli("report").stdout, project.cli("doctor", LOOP_CHECK=check).stdout):
        assert f"on port {used}" in text and f"port {unused}" not in text


def test_a_check_that_needs_the_dev_server_stops_the_run(project, serve):
    port = serve(project.root)
    project.backlog(task(1))
    said = project.night("touch t1.txt", code=1, LOOP_CHECK=f"{GET} http://127.0.0.1:{port}/app.py")
    assert "It passes only against" in said and f"port {port}" in said and not project.calls("implementer")


@pytest.mark.parametrize("why", ["unattended", "setting", "rehearsal"])
def test_on_the_hosts_network_such_a_server_is_named_and_flagged(project, serve, why):
    port = serve(project.root)
    with socket.socket(socket.AF_UNIX) as decoy:  # An abstract socket belongs to its network.
        decoy.bind(f"\0decoy-{port}")
        decoy.listen(20)
        check = f"python3 -c 'import socket as s; s.socket(s.AF_UNIX).connect(chr(0) + \"decoy-{port}\")'"
        env = {"unattended": {"LOOP_RISK_MODE": why}, "setting": {"LOOP_SANDBOX_NETWORK": "host"}}.get(why, {})
        project.backlog(task(1))
        said = project.night("touch t1.txt", LOOP_CHECK=check, **env)
    assert f"port {port}" in said.partition("Ready on branch")[0]
    assert len([flag for flag in project.tasks()["1"]["flags"] if f"port {port}" in flag]) == 1
    assert ("red with a private loopback" in said) == (why == "rehearsal")


@pytest.mark.parametrize(("check", "expected"), [("true", "1"), ('test -z "$CI"', "")])
def test_checks_get_ci_unless_only_that_makes_them_red(project, check, expected):
    log = 'printf %s "$CI" > "$SCRATCH"/'
    project.hook("pre-commit", f"{log}hook")
    project.backlog(task(1, verify=f"{log}verify"))
    said = project.night(f"{log}agent; touch t1.txt", LOOP_CHECK=check, LOOP_SETUP=f"{log}set-up")
    assert [(project.scratch / name).read_text() for name in ("verify", "set-up", "agent", "hook")] == [
        expected,
        "",
        "",
        "",
    ]
    assert ("CI=1" in project.prompt("implementer")) == bool(expected) != ("red only with CI=1" in said)
