"""An import that the setup stage completes, for `import` and `init`."""

import click

from nightloop import importers
from nightloop.cli.dialogue import Dialogue, accept, say
from nightloop.planning import jobs
from nightloop.planning.draft import current_backlog
from nightloop.run.night import Night


def take(dialogue: Dialogue, night: Night, reading: importers.Reading) -> None:
    project, backlog = night.project, current_backlog(night.project)
    merged = importers.merge(reading, backlog, project.archive(), project.root)
    if merged.commands:
        say("\n".join(["The file holds these commands:", *(f"  {found}" for found in merged.commands)]))
        # With nobody to ask they go into the draft, where nothing runs them unless the draft is accepted.
        if not dialogue.asks or click.confirm("Run them to verify their tasks?"):
            merged = importers.merge(reading, backlog, project.archive(), project.root, accepted=merged.commands)
    for note in merged.notes:
        say(f"note: {note}")
    if not merged.added:
        say("Nothing is new in that file.")
        return
    added = merged.backlog.text[len(backlog.text) :]
    draft = jobs.fill(night, added[added.index("## ") :])
    dialogue.approve(draft)
    accept(draft)
