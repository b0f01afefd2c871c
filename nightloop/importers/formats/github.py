"""What `gh issue list --json number,title,body,state,url` prints. The oldest issue goes first."""

import re

from nightloop.errors import UserError
from nightloop.importers.model import Item
from nightloop.importers.records import WAITS_FOR, SourceRecord, any_has, as_text, records, to_item
from nightloop.importers.source import Source

NAME = "github"
RANK = 70
PLACES = ("issues.json",)

_BETWEEN = r"(?>(?:[\s,&*-]|and\b|\[[ x]\]|\([^()]*+\))*)"
_IN_A_LINE = re.compile(rf"{WAITS_FOR}((?>(?:{_BETWEEN}#[0-9]++)+))", re.I)
_IN_A_LIST = re.compile(rf"{WAITS_FOR}(?<=\n)((?>(?:[-*+] .*+\n*+)+))", re.I)


def recognises(source: Source) -> bool:
    titled = any_has(source.data, "title") and not any_has(source.data, "status", "issuetype")
    return titled or any_has(source.data, "number")


def read(source: Source) -> list[Item]:
    if not any_has(source.data, "title"):
        raise UserError(f"{source.path} has no titles. Use `gh issue list -L 1000 --json number,title,body,state,url`.")
    return [issue(record) for record in records(source.data, source)]


def issue(record: SourceRecord) -> Item:
    url = record.text("url")
    number = record.text("number") or url.rpartition("/")[2]
    labels = ", ".join(SourceRecord(label).text("name", "title") for label in record.list("labels"))
    comments = [SourceRecord(comment).text("body", "title") for comment in record.list("comments")]
    blockers = record.take("blockedby")
    blockers = SourceRecord(blockers).list("nodes") if isinstance(blockers, dict) else blockers
    closed = record.text("closed") == "true"
    task = to_item(record)
    text = task.details
    if "/" in url:  # A link to another issue of the same repository counts as "#12" does.
        issues_url = url.rpartition("/")[0]
        text = text.replace(f"{issues_url}/", "#")
    stated = _stated_dependencies(text)
    stated += [SourceRecord(blocker).text("number", "title") for blocker in blockers]
    task.id, task.key, task.done = number, url, task.done or closed
    task.depends = list(dict.fromkeys(stated))
    task.priority = float(number) if number.isdecimal() else 0
    task.details += "\n" + as_text({"labels": labels, "comments": comments})
    return task


def _stated_dependencies(text: str) -> list[str]:
    """Returns the issue numbers that follow "depends on" or "blocked by", in the same line or in a list below it."""
    numbers: list[str] = []
    for references in _IN_A_LINE.findall(text):
        without_remarks = re.sub(r"\(.*?\)", "", references)
        numbers += re.findall("#([0-9]+)", without_remarks)
    list_items = "\n".join(_IN_A_LIST.findall(text))
    return numbers + re.findall(r"^[-*+] (?:\[.\] )?#([0-9]+)", list_items, re.M)
