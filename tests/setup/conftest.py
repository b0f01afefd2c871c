import os
from contextlib import contextmanager

import pexpect
import pytest

from support import NIGHTLOOP
from support.project import Project
from support.standin import model as model


class Folder(Project):
    def cli(self, *arguments, **more):
        """Named, or a stray `.git` above the temporary folder would be taken for the project."""
        return super().cli("--project", ".", *arguments, **more)


@pytest.fixture
def folder(tmp_path, home):
    """Planning docs, and no repository."""
    folder = Folder(tmp_path / "new project", tmp_path / "scratch")
    folder.write({"SPEC.md": "# Spec\n\nWrite t1 and t2.\n"})
    return folder


@pytest.fixture
def terminal():
    """Runs a command on a pseudo-terminal. `reply(question, answer)` returns what was printed up to the question."""

    @contextmanager
    def start(project, *arguments, code=0, **env):
        env = {**os.environ, **project.env, **env}
        program = [*NIGHTLOOP[1:], "--project", ".", *arguments]
        with pexpect.spawn(NIGHTLOOP[0], program, cwd=project.root, env=env, encoding="utf-8", timeout=60) as child:
            child.delaybeforesend = None

            def reply(question, answer=""):
                child.expect_exact(question)
                before = child.before
                child.expect(r"\]: ")
                child.sendline(answer)
                return before + question + child.before

            child.reply = reply
            yield child
            child.expect(pexpect.EOF)
            assert child.wait() == code, child.before

    return start


@pytest.fixture
def no_sandbox(tmp_path):
    """A PATH on which the sandbox cannot start."""
    (tmp_path / "bin").mkdir()
    for name in ("bwrap", "sandbox-exec"):
        (tmp_path / "bin" / name).write_text("#!/bin/sh\necho 'no user namespaces' >&2; exit 1\n")
        (tmp_path / "bin" / name).chmod(0o755)
    return f"{tmp_path / 'bin'}:{os.environ['PATH']}"
