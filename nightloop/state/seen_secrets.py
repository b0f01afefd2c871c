"""`seen_secrets.jsonl`: fingerprints of the run's secrets that have turned up in the state folder.

A task may quote a secret, and a short one is not hidden in a command's output. A report is written later, perhaps
in a shell that lacks the variable, so it finds these values by their fingerprints. Other secrets leave no trace here.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy import hashlib

from nightloop.state import json_files, progress
from nightloop.state.project import Project


class Fingerprint(NamedTuple):
    start: str  # Two characters, which keep the search quick.
    length: int
    sha256: str

    @classmethod
    def of(cls, value: str) -> Fingerprint:
        return cls(value[:2], len(value), hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest())

    def value_in(self, text: str) -> str:
        """Empty if the text does not hold it."""
        return next((it for it in self._candidates(text) if Fingerprint.of(it) == self), "")

    def _candidates(self, text: str) -> Iterator[str]:
        at = -1
        while (at := text.find(self.start, at + 1)) >= 0:
            yield text[at : at + self.length]


def watch(project: Project, secrets_in: Callable[[str], Iterable[str]]) -> None:
    """Looks at the tasks now, and at all that this process writes to the state folder from now on."""
    known = read(project)

    def look_at(text: str) -> None:
        for fingerprint in set(map(Fingerprint.of, secrets_in(text))) - known:
            known.add(fingerprint)
            project.append(_path(project), json_files.dump(fingerprint._asdict()))

    project.before_writing = look_at
    for path in (project.backlog_file, project.archive_file, project.board_file):
        look_at(progress.read(path))


def read(project: Project) -> set[Fingerprint]:
    found = set()
    for line in progress.read(_path(project)).splitlines():
        with suppress(ValueError, KeyError, TypeError):  # A crash may have torn the line.
            fields = json.loads(line)
            found.add(Fingerprint(*(fields[name] for name in Fingerprint._fields)))
    return found


def _path(project: Project) -> Path:
    return project.state / "seen_secrets.jsonl"
