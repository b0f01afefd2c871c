"""What each group of commands did on each tree in this run, so that it runs once however many tasks ask."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nightloop.checks.result import CheckResult, failure

_PASSES_KEPT, _FAILURES_KEPT = 1000, 32  # A failure holds its whole output.

Group = tuple[str, ...]  # One task's commands, each of which may need what the one before it built.


class Key(NamedTuple):
    tree: str
    group: Group


class KnownResults:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._claimed: set[Key] = set()
        self._passes: dict[Key, list[CheckResult]] = {}
        self._failures: dict[Key, list[CheckResult]] = {}
        self._judged: set[Key] = set()  # The failures that have been acted on. Whoever asks again wants a new run.
        self._errors: dict[Key, BaseException] = {}

    def claim(self, key: Key) -> bool:
        """Says that the caller is about to run it, unless someone else is. The caller must then `release` it."""
        with self._changed:
            is_free = key not in self._claimed
            self._claimed.add(key)
            return is_free

    def release(self, key: Key, error: BaseException | None = None) -> None:
        """An `error` is raised for the next one to ask."""
        with self._changed:
            if error:
                self._errors[key] = error
            self._claimed.remove(key)
            self._changed.notify_all()

    @contextmanager
    def claimed(self, key: Key) -> Iterator[None]:
        """Waits for whoever is running it now."""
        with self._changed:
            self._changed.wait_for(lambda: self.claim(key))
        try:
            if error := self._errors.pop(key, None):
                raise error
            yield
        finally:
            self.release(key)

    def wait_for(self, key: Key) -> None:
        with self._changed:
            self._changed.wait_for(lambda: key not in self._claimed)

    def passed(self, key: Key) -> list[CheckResult]:
        return self._passes.get(key, [])

    def last(self, key: Key) -> list[CheckResult]:
        return self.passed(key) or self._failures.get(key, [])

    def unjudged(self, key: Key) -> list[CheckResult]:
        return self.passed(key) or ([] if key in self._judged else self.last(key))

    def judge(self, key: Key) -> None:
        with self._changed:
            self._judged |= {key} & self._failures.keys()

    def add(self, key: Key, results: list[CheckResult]) -> None:
        kept, most = (self._failures, _FAILURES_KEPT) if failure(results) else (self._passes, _PASSES_KEPT)
        with self._changed:
            self._failures.pop(key, None)
            kept[key] = results
            if len(kept) > most:
                del kept[next(iter(kept))]
            self._judged = (self._judged - {key}) & self._failures.keys()

    def clear(self) -> None:
        with self._changed:
            self._passes, self._failures, self._judged = {}, {}, set()
