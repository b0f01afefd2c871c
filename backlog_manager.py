#!/usr/bin/env python3
"""Reads and edits a backlog from a shell. Needs nothing but Python: `python backlog_manager.py --help`."""

import sys

from nightloop.backlog.manager_cli import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
