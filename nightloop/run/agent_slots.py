"""`-j` counts agents at work. An attempt holds a slot only while it has a model to call."""

import threading
from collections.abc import Callable


class AgentSlots:
    def __init__(self, count: int, on_free: Callable[[], None]) -> None:
        self._count, self._on_free = count, on_free
        self._changed = threading.Condition()
        self._holders: set[int] = set()  # Attempt ids.
        self._waiting: set[int] = set()

    @property
    def has_spare(self) -> bool:
        """Whether there is one that no open attempt wants."""
        with self._changed:
            return len(self._holders | self._waiting) < self._count

    def reserve(self, attempt_id: int) -> None:
        """Marks a new attempt's place in line, before its thread has come to `take`."""
        with self._changed:
            self._waiting.add(attempt_id)

    def take(self, attempt_id: int) -> None:
        """Call it before each stage. Older attempts go first, so that what was begun is finished."""
        with self._changed:
            self._holders.discard(attempt_id)
            self._waiting.add(attempt_id)
            self._changed.notify_all()
            self._changed.wait_for(lambda: attempt_id in sorted(self._waiting)[: self._count - len(self._holders)])
            self._waiting.remove(attempt_id)
            self._holders.add(attempt_id)

    def give_up(self, attempt_id: int) -> None:
        with self._changed:
            if attempt_id not in self._holders | self._waiting:
                return
            self._holders.discard(attempt_id)
            self._waiting.discard(attempt_id)
            self._changed.notify_all()
        self._on_free()
