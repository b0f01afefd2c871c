"""Short hashes that tell whether two results can be compared, and whether the board's rules have changed.

The hashes are stored with users' results. If what goes into one changes, their stored results no longer match.
"""

import hashlib
import os

from nightloop.backlog.scope import covers
from nightloop.errors import UserError
from nightloop.modes.experiments.board import NAME, Board
from nightloop.system.git import Repo


def fingerprint(repo: Repo, board: Board, commit: str) -> str:
    """Hashes the set-up of a measurement. Two results can be compared only if they have the same fingerprint.

    It covers the metric's definition, the measuring files as they are in `commit`, the conditions and the machine.
    """
    metric, machine = board.metric, os.uname()
    return _digest(
        (metric.name, metric.command, metric.unit, metric.timed, metric.direction),
        measuring_files(repo, board, commit),
        sorted(board.conditions.items()),
        (machine.sysname, machine.machine, os.cpu_count()),
    )


def measuring_files(repo: Repo, board: Board, commit: str) -> dict[str, str]:
    """Maps the path of each measuring file in `commit` to its mode, type and object id, as Git lists them."""
    if not board.measuring_files:
        return {}
    files = {}
    for line in repo.git.names("ls-tree", "-r", "-z", commit, "--", f"./{repo.prefix}"):
        mode_and_id, path_in_repo = line.split("\t", 1)
        path = path_in_repo.removeprefix(repo.prefix)
        if covers(board.measuring_files, path):
            files[path] = mode_and_id
    return files


def require_listed_files(repo: Repo, board: Board, commit: str) -> None:
    """Raises UserError if an entry of metric.files matches no file, because a misspelt path would protect nothing."""
    committed = measuring_files(repo, board, commit)
    for entry in board.listed_files:
        is_committed = any(covers([entry], path) for path in committed)
        if not is_committed and not (repo.top / repo.prefix / entry).exists():
            raise UserError(f"{NAME}: metric.files has {entry}, and there is no such file. Correct it.")


def rules(board: Board) -> str:
    """Hashes every part of the board that decides whether a change is kept."""
    conditions = sorted(board.conditions.items())
    return _digest(board.metric, board.measuring_files, conditions, board.guardrails, board.files, board.verify)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
