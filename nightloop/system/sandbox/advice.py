"""Explains a failure that the sandbox caused, with the line that would put it right."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from nightloop.system.python_editables import editables
from nightloop.system.sandbox import grants
from nightloop.system.sandbox.policy import Policy
from nightloop.system.text import one_line

_COMPLAINT = re.compile(
    r"no such|no module|not found|ENOENT|EPERM|EACCES|not exist|missing|can(?:no|')t|could not|unable to|failed to"
    r"|denied|not permitted|not a (?:valid )?(?:file|directory)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""['"`‘]((?:/|\.\./)[^'"`’\n]+)""")
_BEFORE_A_COLON = re.compile(r"(?:^|: |open )((?:/|\.\./)[^:\n]+):")
_RELATIVE = re.compile(r"(?<![\w./~-])\w[\w.-]*/[\w./-]+")
_LINES_READ = 200


def complaints(output: str) -> list[str]:
    return [line[:1000] for line in output.splitlines() if _COMPLAINT.search(line)][-_LINES_READ:]


def hidden_path(lines: Sequence[str], policy: Policy, cwd: Path, project: Sequence[Path]) -> Path | None:
    """A path that these lines name, and that exists outside the sandbox only.

    `project` holds the checkout and the workspaces, which no setting should open.
    """
    for line in reversed(lines):
        with_spaces = [shlex.quote(path) for pattern in (_QUOTED, _BEFORE_A_COLON) for path in pattern.findall(line)]
        # One of the project's own files may be a link to something outside.
        relative = (cwd / word for word in _RELATIVE.findall(line) if os.path.exists(cwd / word))
        named = grants.paths_in("\n".join([line, *with_spaces]), cwd)
        for path in (*named, *map(Path.resolve, relative), *_editable_module(line, policy)):
            real = path.resolve()
            is_the_projects = any(real.is_relative_to(folder) or folder.is_relative_to(real) for folder in project)
            if not (is_the_projects or grants.is_too_wide(path) or _is_visible(path, policy)):
                return real if any(map(path.is_relative_to, project)) else path
    return None


def to_read(path: Path, already: Sequence[Path]) -> str:
    value = shlex.quote(":".join(map(str, [*already, path])))
    return one_line(
        f"The sandbox hides {path}. If it is needed, put this in .loop-agent/config.env: LOOP_SANDBOX_READ={value}",
        2000,
    )


def to_pass(names: Sequence[str], already: Sequence[str]) -> str:
    return (
        f"Withheld as secret: {', '.join(names)}. "
        f"If it is needed, put this in .loop-agent/config.env: LOOP_PASS_ENV={','.join([*already, *names])}"
    )


def _editable_module(line: str, policy: Policy) -> Iterator[Path]:
    """Python names only the module that it misses, and not the folder that `pip install -e` left it in."""
    if missing := re.search(r"No module named '?(\w+)", line):
        for prefix in (Path.home() / ".local", *policy.readable):
            for path in (path for it in (prefix, *prefix.glob("versions/*")) for path in editables(it)):
                if path.stem == missing[1] or (path / missing[1]).exists() or (path / f"{missing[1]}.py").exists():
                    yield path


def _is_visible(path: Path, policy: Policy) -> bool:
    shown = [*policy.readable, *policy.writable, *(it.at for it in policy.aliases)]
    shown += [policy.workspace.source] if policy.workspace else []
    shown += [overlay.at for overlay in policy.overlays]
    real = path.resolve()

    def depth(paths: Sequence[Path]) -> int:
        return max((len(it.parts) for it in map(Path.resolve, paths) if real.is_relative_to(it)), default=0)

    return depth(shown) >= max(depth([*policy.hidden, *(home.folder for home in policy.homes)]), 1)
