"""Children that hang, flood or linger. Every process here is a decoy that the test starts."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from nightloop.system import process
from nightloop.system.sandbox import Policy, Sandbox

both_modes = pytest.mark.parametrize("confined", [True, False], ids=["confined", "unconfined"])

RUNNER = """
import os, sys
from pathlib import Path
from nightloop.system import process, reaper
from nightloop.system.sandbox import Policy, Sandbox
process.cancel_on_signals()
with reaper.scratch() as folder:
    print(folder, flush=True)
    Sandbox(confined=sys.argv[1] == "True").run(
        ["sh", "-c", sys.argv[2]], Policy(writable=(Path.cwd(),)), cwd=Path.cwd(), env=os.environ, timeout=60
    )
"""


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.2)


class Stubborn:
    """A grandchild in a session of its own that ignores SIGTERM."""

    def __init__(self):
        self.name = uuid.uuid4().hex
        code = (
            "import os, signal, time; os.setsid(); signal.signal(15, signal.SIG_IGN); open('up', 'w'); time.sleep(60)"
        )
        self.start = f'python3 -c "{code}" {self.name} & until [ -e up ]; do sleep 0.02; done'

    def alive(self):
        return [each for each in psutil.process_iter(["cmdline"]) if self.name in (each.info["cmdline"] or ())]


@pytest.fixture
def stubborn():
    decoy = Stubborn()
    yield decoy
    for each in decoy.alive():
        with suppress(psutil.Error):
            each.kill()


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def sh(script, timeout=30, **more):
    return process.run(["sh", "-c", script], timeout=timeout, **more)


def test_a_hang_ends_at_the_deadline_with_its_output():
    result = sh("trap '' TERM; echo before; sleep 60", timeout=0.5)
    assert (result.ending, result.stdout, result.ok) == ("timeout", "before\n", False)


def test_a_child_that_closed_its_pipes_still_has_a_deadline():
    assert sh("exec >&- 2>&- <&-; sleep 60", timeout=0.3).ending == "timeout"


def test_silence_is_counted_from_the_last_output():
    result = sh("for n in 1 2 3 4; do echo $n; sleep 0.3; done; sleep 60", silence=1)
    assert (result.ending, result.stdout.split()) == ("silence", ["1", "2", "3", "4"])


def test_an_answer_is_kept_when_the_child_never_exits():
    result = sh("echo final; sleep 60", on_line=lambda line: line == "final")
    assert (result.ending, result.stdout) == ("answered", "final\n")


def test_lines_arrive_whole_across_reads():
    lines = []
    sh(r"printf 'a\303'; sleep 0.05; printf '\274b\nlast'", on_line=lines.append)
    assert lines == ["aüb", "last"]


def test_stdin_ends_and_a_large_prompt_arrives_whole():
    assert sh("cat; echo end").stdout == "end\n"
    prompt = "ü line\n" * 50_000
    assert sh("cat", stdin=prompt).stdout == prompt
    assert sh("echo unread", stdin=prompt).ok


def test_a_missing_program_is_exit_127():
    result = process.run(["no-such-program"], timeout=5)
    assert result.code == 127 and "no-such-program" in result.stderr
    assert process.run(["true"], cwd=Path("no-such-folder"), timeout=5).code == 1


@pytest.mark.parametrize(("source", "reader"), [("cat /dev/zero", "lambda line: None"), ("yes", "None")])
def test_a_gigabyte_of_output_leaves_memory_flat(source, reader):
    script = f"""
import resource
from nightloop.system import process
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
flood = "echo start; {source} | head -c 1000000000; echo; echo end"
result = process.run(["sh", "-c", flood], timeout=100, on_line={reader})
assert result.ok and result.stdout.startswith("start") and result.stdout.endswith("end\\n")
assert "bytes left out" in result.stdout and len(result.stdout) < 4_000_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    grown = int(subprocess.check_output([sys.executable, "-c", script]))
    assert grown * (1 if sys.platform == "darwin" else 1024) < 100_000_000


@both_modes
@pytest.mark.parametrize("then", ["true", "sleep 60"])
def test_no_grandchild_outlives_an_exit_or_a_lingering_child(confined, then, work, stubborn):
    result = Sandbox(confined=confined).run(
        ["sh", "-c", f"{stubborn.start}; echo final; {then}"],
        Policy(writable=(work,)),
        cwd=work,
        env=os.environ,
        timeout=30,
        on_line=lambda line: True,
    )
    assert result.stdout == "final\n"
    eventually(lambda: not stubborn.alive())


@both_modes
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGHUP], ids=lambda number: number.name)
def test_nothing_outlives_the_runner(confined, number, work, stubborn):
    argv = [sys.executable, "-c", RUNNER, str(confined), f"{stubborn.start}; sleep 60"]
    with subprocess.Popen(argv, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as runner:
        scratch = runner.stdout.readline().strip()
        eventually((work / "up").exists)
        assert stubborn.alive() and os.path.isdir(scratch)
        runner.send_signal(number)
    eventually(lambda: not stubborn.alive() and not os.path.exists(scratch))


def test_a_bystander_is_left_alone(work):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        sh("sleep 60 & true")
        assert bystander.poll() is None
