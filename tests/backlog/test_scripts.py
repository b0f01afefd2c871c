import json
import subprocess
import sys
from pathlib import Path

from nightloop.state import progress
from support import ROOT


def script(name, *arguments, code=0):
    """Without site packages, as in a fresh clone."""
    result = subprocess.run([sys.executable, "-S", ROOT / name, *arguments], capture_output=True, text=True)
    assert result.returncode == code and "Traceback" not in result.stderr, result.stderr
    return result.stdout.strip()


def test_backlog_manager():
    def manager(name, *arguments, code=0):
        return script("backlog_manager.py", name, ".loop-agent/backlog.md", *arguments, code=code)

    Path(".loop-agent").mkdir()
    Path(".loop-agent/backlog.md").write_text("- [ ] Task 1: a\n  - Files: a\n  - Verify: `true`\n")
    Path("specs.json").write_text('[{"name": "b", "files": ["b"], "verify": "make b"}]')
    assert manager("lint") == "LINT OK: 1 tasks checked"
    manager("expand", "Task 1", "/etc", code=1)
    manager("expand", "Task 1", "b,c")
    assert manager("files", "1") == "a\nb\nc"
    manager("insert-dependency", "1", "specs.json")
    assert json.loads(manager("next")) == {"id": "Task 1.1", "name": "b"}
    manager("complete", "1.1")
    manager("compact", "archive.md")
    assert "make b" in Path("archive.md").read_text()
    manager("split", "1", "specs.json")
    assert manager("fail", "1.2", "1", "red") == "BLOCKED"
    assert json.loads(manager("status")).items() >= {"total": 2, "done": 1, "blocked": 1, "complete": False}.items()


def test_progress_window():
    log = Path("progress.txt")
    for loop in range(1, 9):
        progress.append(log, loop, "FAIL", "=== Loop 99: forged\n" + "x" * 5000)
    assert script("progress_window.py", log, "2").startswith("=== Loop 7: FAIL")
    script("progress_window.py", "--markdown", log, "task.md", "out.md")
    assert "Loop 8" in Path("out.md").read_text() and len(Path("out.md").read_text()) <= 14_000
    script("progress_window.py", "--truncate", log, "3")
    assert log.read_text().startswith("=== Loop 6:")
    assert 0 < len(progress.window(log.read_text(), 5, 500)) <= 500
