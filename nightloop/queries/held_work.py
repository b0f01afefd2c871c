"""Work that passed everything and could not be delivered. Later tasks build on it."""

from nightloop.run.runtime import Night
from nightloop.state.journal import Record


def split(night: Night) -> tuple[str, list[Record], list[Record]]:
    """The destination's tip, the held commits that follow on from it in order, and those that no longer do."""
    held = {record.loop: record for record in night.journal.records() if record.held and record.branch == night.branch}
    root = commit = night.destination.tip()
    children = {record.parent: record for record in held.values() if not withdrawn(night, record)}
    chain = []
    while record := children.get(commit):
        chain.append(held.pop(record.loop))
        commit = record.commit
    return root, chain, list(held.values())


def tip(night: Night) -> str:
    root, chain, _ = split(night)
    return chain[-1].commit if chain else root


def withdrawn(night: Night, record: Record) -> str:
    """Why the backlog no longer wants this attempt, if it does not."""
    if not record.listed:
        return ""
    task = night.project.backlog().tasks.get(record.task.id)
    if record.owner != "run":  # that agent can edit the backlog, so the task as claimed decides
        return "The task was skipped meanwhile." if task and task.skipped else ""
    if not task or task.state != "pending":
        return "The task was removed, ticked or set aside meanwhile."
    return "The task was edited meanwhile." if task.text != record.task.text else ""
