"""A thin virtual environment that sees the user's packages, imports the workspace's code, and takes new installs."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from nightloop.system.sandbox import Policy
from nightloop.system.workspace import mirror
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.interpreter import Interpreter

_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)
import json, os, site, sysconfig
sites = [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]
scripts = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
scripts += [os.path.join(site.getuserbase(), "bin")] * bool(site.ENABLE_USER_SITE)
print(json.dumps([sys.executable, sys.prefix, sys.prefix != sys.base_prefix, sites, scripts]))
"""
# Installers write the second form where the interpreter's path is long or holds a space.
_SHEBANG = re.compile(rb"#!(/[^\n]*/python[\d.]*)(?: -\w+)*\n|#!/bin/sh\n'''exec' ([^\n]+) \"\$0\" \"\$@\"\n' '''\n")


def find(site: WorkspaceConfig, venv: Path | None = None) -> Interpreter | None:
    """The Python of `venv`, or else the one on the user's PATH. Nothing if it does not start."""
    path = str(venv / "bin") if venv else site.env.get("PATH", "")
    if path not in site.interpreters:
        program = shutil.which("python", path=path) or shutil.which("python3", path=path)
        answer = _run(site, [program, "-c", _DESCRIBE]) if program else ""
        site.interpreters[path] = Interpreter(*json.loads(answer.splitlines()[-1])) if answer else None
    return site.interpreters[path]


def layer(site: WorkspaceConfig, below: Interpreter, venv: Path, root: Path) -> bool:
    """Makes `venv`, for the workspace at `root`. False if this Python cannot make one."""
    venv.mkdir(parents=True)
    _run(site, [below.executable, "-IB", "-m", "venv", "--without-pip", str(venv)], venv)
    packages = next(venv.glob("lib/*/site-packages"), None)
    if not packages:
        return False
    # Listed in a .pth file, the user's folders are searched, and the .pth files in them are not read.
    (packages / "0-nightloop.pth").write_bytes(os.fsencode("\n".join(below.sites) + "\n"))
    # Read last, so that an editable install here comes before a copy of the same package there.
    (packages / "~nightloop.pth").write_text(f"import sys; sys.path.sort(key={below.sites!a}.__contains__)\n")
    own = (below.prefix,) if Path(below.prefix).is_relative_to(site.repo.top) else ()

    def relocate(text: str) -> str:
        return site.checkout.relocate(text, root, own)

    for file, text in below.editables().items():
        folder, name = os.path.split(file)
        if name.endswith(".pth"):
            text = re.sub(r"(?m)^(?!#|import[ \t]|/)(?=\S)", (folder + "/").replace("\\", "\\\\"), text)
        (packages / name).write_bytes(os.fsencode(relocate(text)))
    if below.virtual:
        _copy_records(below, packages, relocate)
    _copy_scripts(below, venv / "bin")
    return True


def _copy_records(below: Interpreter, packages: Path, relocate: Callable[[str], str]) -> None:
    """uv looks for installed packages in the environment's own folder only, and would install them all again."""
    if "\nuv = " not in (Path(below.prefix) / "pyvenv.cfg").read_text(errors="replace"):
        return
    for record in Path(below.sites[0]).glob("*.dist-info"):
        shutil.copytree(record, packages / record.name)
        if (origin := packages / record.name / "direct_url.json").exists():
            origin.write_bytes(os.fsencode(relocate(os.fsdecode(origin.read_bytes()))))


def _copy_scripts(below: Interpreter, folder: Path) -> None:
    """A command such as `pytest` names its interpreter, so the user's would not see this environment."""
    start = os.fsencode(f"#!/bin/sh\n'''exec' {shlex.quote(str(folder / 'python'))} \"$0\" \"$@\"\n' '''\n")
    real = os.path.realpath(below.executable)
    for script in (script for scripts in below.scripts for script in Path(scripts).glob("*")):
        new = folder / script.name
        if os.path.lexists(new) or not script.is_file() or not os.access(script, os.R_OK | os.X_OK):
            continue
        with script.open("rb") as file:
            shebang = _SHEBANG.match(file.read(2048))
        named = os.fsdecode(shebang[1] or shebang[2]).strip("\"'") if shebang else ""
        # A tool that pipx installed has an environment of its own, on the same interpreter.
        ours = os.path.realpath(named) == real and not (Path(named).parent.parent / "pyvenv.cfg").exists()
        if shebang and (ours or below.virtual):
            new.write_bytes(start + script.read_bytes()[shebang.end() :])
            new.chmod(0o755)
        elif below.virtual and script.parent == Path(below.scripts[0]):
            mirror.copy(str(script), str(new), script.stat())


def _run(site: WorkspaceConfig, argv: list[str], *writable: Path) -> str:
    """In the project's folder, where a version manager finds the project's choice of Python."""
    env = {name: value for name, value in site.env.items() if name != "PYTHONPATH"} | {"PYTHONDONTWRITEBYTECODE": "1"}
    policy = Policy(writable=writable, readable=(site.repo.top,))
    result = site.sandbox.run(argv, policy, cwd=site.repo.top / site.repo.prefix, env=env, timeout=site.setup_timeout)
    return result.stdout.strip() if result.ok else ""
