"""When checks run at once, when they take turns, and which runs are left out."""

import socket
import sys
import threading
from contextlib import suppress

import pytest

from support.project import PASS, gate, task

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives a check its own network")
SHARED_PORT = 'mkdir "$SCRATCH/port" || touch "$SCRATCH/clash"; sleep 0.3; rmdir "$SCRATCH/port"'
SUITE = 'git rev-parse "HEAD^{tree}" >> "$SCRATCH/suites"\n'


def meeting(names):
    """Passes only once the verify of each of these tasks has begun."""
    everyone = " && ".join(f'test -e "$SCRATCH/in-{name}"' for name in names)
    waits = 'test -f t{0}.txt || exit 1; touch "$SCRATCH/in-{0}"; until {1}; do sleep 0.5; done'
    return [task(name, verify=waits.format(name, everyone)) for name in names]


def suite_runs(project):
    return (project.scratch / "suites").read_text().split()


def land_together(project, names, **env):
    """All are verified on one base before any lands, so that all but the first meet a moved tip."""
    project.agent(impl_critic=f"{gate('$LOOP_TASK_ID')}; {PASS}")
    child = project.start("run", "-i", len(names), **env)
    for name in names:
        project.reach(name)
    for name in names:
        project.open(name)
    project.finish(child)


@linux
def test_checks_that_only_wait_run_side_by_side_by_default(project):
    project.backlog(*meeting("123"))
    project.run(LOOP_VERIFY_TIMEOUT=40, LOOP_MAX_ATTEMPTS=1)
    assert len(project.landed()) == 3 and "take turns" not in project.cli("report").stdout


def test_a_set_number_of_checks_is_obeyed_even_on_a_shared_network(project):
    project.backlog(*meeting("12"))
    project.run(LOOP_VERIFY_JOBS=2, LOOP_SANDBOX_NETWORK="host", LOOP_VERIFY_TIMEOUT=40, LOOP_MAX_ATTEMPTS=1)
    assert len(project.landed()) == 2


@pytest.mark.parametrize("setting", [{"LOOP_VERIFY_JOBS": 1}, {"LOOP_SANDBOX_NETWORK": "host"}], ids=str)
def test_checks_take_turns_when_told_to_or_without_a_network_of_their_own(project, setting):
    project.backlog(*(task(name, verify=f"{SHARED_PORT}; test -f t{name}.txt") for name in "12"))
    project.run(**setting)
    assert len(project.landed()) == 2 and not (project.scratch / "clash").exists()


@linux
def test_checks_that_use_a_local_service_take_turns(project):
    log = []

    def talk(connection):
        with connection:
            log.append(connection.recv(1))
            connection.sendall(b"k")

    def serve(listener):
        with suppress(OSError):
            while True:
                talk(listener.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        say = f"exec 3<>/dev/tcp/127.0.0.1/{listener.getsockname()[1]}; printf $1 >&3; read -n1 -u3"
        project.commit({"use.sh": f"say() {{ {say}; }}\nsleep 0.5; say '['; sleep 0.3; say ']'\n"})
        project.backlog(*(task(name, verify=f"bash use.sh; test -f t{name}.txt") for name in "12"))
        project.run()
        listener.shutdown(socket.SHUT_RDWR)
    assert len(project.landed()) == 2 and len(log) >= 8 and b"".join(log) == b"[]" * (len(log) // 2)


@linux
def test_a_check_that_fails_only_in_company_is_not_charged_and_checks_take_turns_from_then_on(project):
    holds = f'test -f t1.txt && mkdir "$SCRATCH/port" && {{ {gate("port")}; rmdir "$SCRATCH/port"; }}'
    needs = 'test -f t2.txt && { ! test -d "$SCRATCH/port" || { touch "$SCRATCH/open-port"; false; }; }'
    project.backlog(task("1", verify=holds.replace("0.02", "0.5")), task("2", verify=needs))
    wait = 'until [ $LOOP_TASK_ID = 1 ] || [ -e "$SCRATCH/at-port" ]; do sleep 0.1; done'
    project.agent(implementer=f"{wait}; touch t$LOOP_TASK_ID.txt; echo done")
    project.run(LOOP_VERIFY_TIMEOUT=40)
    assert project.outcomes("1") == project.outcomes("2") == ["PASS"]
    assert "beside another check, and then passed alone" in project.cli("report").stdout

    project.backlog(*(task(name, verify=f"{SHARED_PORT}; test -f t{name}.txt") for name in "34"))
    project.run()
    assert len(project.landed()) == 4 and not (project.scratch / "clash").exists()


@pytest.mark.parametrize("verify", ["sh suite.sh", "sh suite.sh && test -f t{}.txt", "sh suite.sh`, `test -f t{}.txt"])
def test_the_suite_runs_once_for_a_tree_however_many_tasks_ask(project, verify):
    project.commit({"suite.sh": SUITE})
    project.backlog(*(task(name, verify=verify.format(name)) for name in "123"))
    land_together(project, "123", LOOP_CHECK="sh suite.sh")
    assert len(project.landed()) == 3 and len(suite_runs(project)) == len(set(suite_runs(project)))
    assert project.git("rev-parse", "HEAD^{tree}") in suite_runs(project)


def test_a_verify_that_fails_on_the_base_runs_there_once_for_all_tasks(project):
    project.commit({"suite.sh": f"{SUITE}ls t?.txt\n"})
    base = project.git("rev-parse", "HEAD^{tree}")
    project.backlog(*(task(name, verify="sh suite.sh") for name in "123"))
    land_together(project, "123")
    assert suite_runs(project).count(base) == 1


@pytest.mark.parametrize("output", ["out.txt", "README.md"], ids=["a new file", "a tracked file"])
def test_a_check_that_leaves_a_file_is_run_again_for_the_command_that_reads_it(project, output):
    project.commit({"build.sh": f"ls t?.txt | xargs > {output}\n", ".gitignore": "out.txt\n"})
    project.backlog(task("1", verify=f"sh build.sh && ! grep -s 't1.txt t2.txt' {output}"))
    with project.meanwhile(LOOP_CHECK="sh build.sh", LOOP_MAX_ATTEMPTS=1):
        project.commit({"t2.txt": ""})
    assert project.landed() == []


@pytest.mark.parametrize("rest", ["false || true", "true; true"])
def test_a_verify_that_hides_a_failure_of_the_project_check_does_not_stand_for_it(project, rest):
    project.commit({"suite.sh": "! test -f t1.txt\n"})
    project.backlog(task("1", verify=f"sh suite.sh && {rest}"))
    project.run(i=1, LOOP_CHECK="sh suite.sh")
    assert project.outcomes() == ["FAIL"]
