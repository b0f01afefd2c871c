"""A verify that begins with a project check, such as `make test && ./demo.sh`. Tasks can share one run of that part."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from nightloop.checks.counts import added
from nightloop.checks.known_results import Group
from nightloop.checks.result import CheckResult
from nightloop.system.workspace import Workspace

# A program and its plain arguments. Anything else, such as `cd app` or `A=1`, may change the shell for what follows.
_PROGRAM = re.compile(
    r"(?!(\.|source|eval|exec|exit|cd|pushd|export|declare|set|shopt|unset|alias|trap|umask|ulimit|builtin|command) )"
    r"""(\w+=[\w./:-]* +)*[\w./-]+( +([\w@%+=:,./*-]|'[^']*'|"[^"$`\\]*")+)*"""
)


class LeadingCheck(NamedTuple):
    check: str
    rest: Group
    whole: Group

    def joined(self, first: CheckResult, rest: list[CheckResult]) -> list[CheckResult]:
        """The results as the whole group would have given them."""
        rest = [replace(result, wrote=None) for result in rest]
        if self.whole[0] == self.check:
            return [first, *rest]
        output, advice = f"{first.output}\n{rest[0].output}", first.advice or rest[0].advice
        counts = added(first.counts, rest[0].counts)
        return [replace(rest[0], command=self.whole[0], output=output, advice=advice, counts=counts), *rest[1:]]


def of(group: Group, checks: Iterable[str]) -> LeadingCheck | None:
    for check in checks:
        if group[0] == check and len(group) > 1:
            return LeadingCheck(check, group[1:], group)
        chain = re.fullmatch(rf"{re.escape(check)} *&& *(.+)", group[0])
        if chain and all(_PROGRAM.fullmatch(link.strip()) for link in check.split("&&")) and _is_one_chain(chain[1]):
            return LeadingCheck(check, (chain[1], *group[1:]), group)
    return None


def left_nothing(workspace: Workspace) -> bool:
    """Whether the commands that just ran left no file for a later one to use, apart from tools' own caches."""
    if workspace.dependencies.build_folders:
        return False
    left = workspace.tree.strays(workspace.dependencies.kept)
    are_caches = all(path.endswith("__pycache__") or (workspace.root / path / "CACHEDIR.TAG").exists() for path in left)
    return are_caches and not workspace.tree.git("ls-files", "--modified")


def _is_one_chain(script: str) -> bool:
    """After `a && b || c`, or `a && b; c`, a pass does not show that `a` passed."""
    words = shlex.shlex(script, posix=True, punctuation_chars=True)
    words.commenters = ""
    try:
        operators = [word.strip("()") for word in words if not word.strip("();<>|&")]
    except ValueError:
        return False
    return not any(";" in word or "||" in word or word == "&" for word in operators)
