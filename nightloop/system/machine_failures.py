"""Recognises failures that come from the machine, not from the code under test."""

import os
import re

from nightloop.errors import command
from nightloop.system.git import Repo
from nightloop.system.text import one_line, plain, some
from nightloop.system.workspace import patterns, worktreeinclude

_CAUSES = (
    (r"^\S+: (?:line )?\d+: (?:exec: )?(\S+): (?:command )?not found$", "`{0}` is not installed, or not on PATH"),
    (r"No space left on device", "the disk is full"),
    (r"(?i)read-only file system", "it writes outside its workspace; add that path to LOOP_SANDBOX_PATHS"),
    (r"docker\.sock|Docker daemon", "it needs Docker, which the sandbox hides; see LOOP_RISK_MODE"),
    (r"Connection refused|ECONNREFUSED", "a service that it connects to is not running"),
    (r"Address already in use|EADDRINUSE", "a port that it needs is taken"),
    (r"failure in name resolution|Could not resolve host|EAI_AGAIN|ENOTFOUND", "the network is down"),
)
_MODULE = re.compile(r"(?:No module named|Cannot find (?:module|package)|cannot load such file --) '?([\w@./-]+)")
_ABSENT = re.compile(r"no such file|not found|ENOENT|does not exist|missing|can(?:no|')t (?:open|find|read)", re.I)
_SETTING = re.compile(r"KeyError: '[A-Z_]+'|(?i:environment variable)|\b[A-Z]+_[A-Z_]+\b.*(?:not set|missing|required)")


def outside_cause(output: str) -> str:
    """Returns a clause such as "the disk is full" if the output shows such a cause, or else an empty string."""
    for pattern, cause in _CAUSES:
        if match := re.search(pattern, output[-20_000:], re.MULTILINE):
            return cause.format(*match.groups())
    return ""


def likely_cause(output: str, repo: Repo) -> str:
    """Explains why a command that works in the user's checkout failed in a workspace, and how to fix that.

    Returns an empty string if no cause can be found.
    """
    output = plain(output[-20_000:])
    module = match[1] if (match := _MODULE.search(output)) else ""
    if path := one_line(missing_file(output, repo, module)):
        return (
            f"Likely cause: it needs {path}, which is not committed. Commit it, or list it in {worktreeinclude.NAME}."
        )
    if cause := outside_cause(output):
        return f"Likely cause: {cause}."
    if module:
        return (
            f"Likely cause: `{module}` is not installed. Declare it in the project's "
            "manifest, activate your environment before starting, or set LOOP_SETUP to a command that installs it."
        )
    withheld = [
        secret for secret in worktreeinclude.ignored_secret_files(repo) if not (secret.included or secret.substituted)
    ]
    if withheld and _SETTING.search(output):
        return (
            f"Likely cause: it needs settings from {one_line(withheld[0].path)}, which workspaces do not get. "
            f"List that file in {worktreeinclude.NAME}, or run `{command('init')}` to choose a substitute."
        )
    if dirty := [path for path in filter(patterns.usable, repo.dirty()) if repo.resolve(f"HEAD:{path}")]:
        return f"Likely cause: workspaces do not see your uncommitted edits to {one_line(some(dirty))}. Commit them."
    return ""


def missing_file(output: str, repo: Repo, module: str = "") -> str:
    """An untracked file or folder of the checkout that the output complains about, and that workspaces lack."""
    error_lines = "\n".join(line for line in output.splitlines() if _ABSENT.search(line))
    if not (error_lines or module):
        return ""
    module_name = re.split(r"[./]", module)[-1]
    included = worktreeinclude.listed(repo)
    untracked = (path.rstrip("/") for path in repo.git.names("ls-files", "-z", "--others", "--directory"))
    for path in filter(patterns.usable, untracked):
        name = os.path.basename(path)
        mentions = re.findall(rf"(?<![\w./-])((?:[\w.-]*/)*{re.escape(name)})(?![\w-]|\.\w)", error_lines)
        named = any(_may_name(mention, path) for mention in mentions)
        imported = bool(module_name) and name.partition(".")[0] == module_name
        provided = path in included or name in ("node_modules", ".venv", "venv", "__pycache__")
        if (named or imported) and not provided:
            return path
    return ""


def _may_name(mention: str, path: str) -> bool:
    """Whether a path in an error message could refer to `path`.

    The mention is relative to an unknown folder, so only the ends are compared: "config/local.json" may refer to
    "app/config/local.json", but not to "other/local.json".
    """
    parts = [part for part in mention.split("/") if part.strip(".")]
    return all(a == b for a, b in zip(reversed(parts), reversed(path.split("/")), strict=False))
