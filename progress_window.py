#!/usr/bin/env python3
"""Shows or trims a progress log. Needs nothing but Python.

progress_window.py FILE [N]                          print the last N entries (5)
progress_window.py --truncate FILE N                 keep only the last N entries
progress_window.py --markdown PROGRESS TASK OUT [N]  write the task file and the last N entries to OUT
"""

import sys
from pathlib import Path

from nightloop.backlog.manager_cli import state_lock
from nightloop.errors import EXIT_NEEDS_USER, EXIT_USAGE
from nightloop.state import progress
from nightloop.system import files
from nightloop.system.text import excerpt, plain


def markdown(log: Path, task: Path, entries: int) -> str:
    stated = excerpt(progress.read(task).strip(), progress.WINDOW_LIMIT // 3)
    head = f"# Progress window\n\n## Current task\n{stated}\n\n## Recent attempts\n"
    return head + progress.window(progress.read(log), entries, progress.WINDOW_LIMIT - len(head) - 1) + "\n"


def main(arguments: list[str]) -> int:
    counted = len(arguments) > 1 and arguments[-1].isdecimal()
    entries = int(arguments[-1]) if counted else progress.WINDOW_ENTRIES
    match arguments[:-1] if counted else arguments:
        case ["--truncate", log] if counted:
            with state_lock(Path(log)):
                progress.trim(Path(log), 0, entries)
        case ["--markdown", log, task, out]:
            files.write_atomic(Path(out), markdown(Path(log), Path(task), entries), sync=False)
        case [log] if not log.startswith("-"):
            text = progress.read(Path(log))
            print(plain(progress.window(text, entries, len(text))))
        case ["-h" | "--help"]:
            print(__doc__)
        case _:
            print(__doc__, file=sys.stderr)
            return EXIT_USAGE
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except OSError as error:
        print(f"progress_window: {error}. Check the path.", file=sys.stderr)
        sys.exit(EXIT_NEEDS_USER)
