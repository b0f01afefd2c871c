"""What two results must share to be compared."""

import hashlib
import os

from nightloop.backlog.scope import covers
from nightloop.errors import UserError
from nightloop.modes.experiments.board import NAME, Board
from nightloop.system.git import Repo


def fingerprint(repo: Repo, board: Board, commit: str) -> str:
    """Of the metric's command, the files that measure as they are in `commit`, the conditions and the machine."""
    metric, machine = board.metric, os.uname()
    return _digest(
        (metric.name, metric.command, metric.unit, metric.timed, metric.direction),
        measuring_files(repo, board, commit),
        sorted(board.conditions.items()),
        (machine.sysname, machine.machine, os.cpu_count()),
    )


def measuring_files(repo: Repo, board: Board, commit: str) -> dict[str, str]:
    """Each one's mode and blob."""
    listing = repo.git.names("ls-tree", "-r", "-z", commit, "--", f"./{repo.prefix}") if board.measuring_files else []
    found = ((blob, path.removeprefix(repo.prefix)) for blob, path in (line.split("\t", 1) for line in listing))
    return {path: blob for blob, path in found if covers(board.measuring_files, path)}


def require_listed_files(repo: Repo, board: Board, commit: str) -> None:
    """A misspelt one would protect nothing."""
    present = measuring_files(repo, board, commit)
    for entry in board.listed_files:
        if not (any(covers([entry], path) for path in present) or (repo.top / repo.prefix / entry).exists()):
            raise UserError(f"{NAME}: metric.files has {entry}, and there is no such file. Correct it.")


def rules(board: Board) -> str:
    """Of all that decides whether a change is kept."""
    conditions = sorted(board.conditions.items())
    return _digest(board.metric, board.measuring_files, conditions, board.guardrails, board.files, board.verify)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
