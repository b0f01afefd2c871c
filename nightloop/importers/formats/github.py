"""What `gh issue list --json number,title,body,state,url` prints. The oldest issue goes first."""

import re

from nightloop.errors import UserError
from nightloop.importers.model import Item
from nightloop.importers.records import WAITS_FOR, Record, any_has, item, prose, records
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
        raise UserError(f"{source.path} has no titles. Use `gh issue list --json number,title,body,state,url`.")
    return [_issue(record) for record in records(source.data, source)]


def _issue(record: Record) -> Item:
    url = record.text("url")
    number = record.text("number") or url.rpartition("/")[2]
    labels = ", ".join(Record(label).text("name", "title") for label in record.list("labels"))
    comments = [Record(comment).text("body", "title") for comment in record.list("comments")]
    blockers = record.take("blockedby")
    blockers = Record(blockers).list("nodes") if isinstance(blockers, dict) else blockers
    closed = record.text("closed") == "true"
    task = item(record)
    stated = _stated(task.details.replace(f"{url.rpartition('/')[0]}/", "#") if "/" in url else task.details)
    stated += [Record(blocker).text("number", "title") for blocker in blockers]
    task.id, task.key, task.done = number, url, task.done or closed
    task.depends = list(dict.fromkeys(stated))
    task.priority = float(number) if number.isdecimal() else 0
    task.details += "\n" + prose({"labels": labels, "comments": comments})
    return task


def _stated(text: str) -> list[str]:
    """The numbers after "depends on" or "blocked by", and those that open the items of a list under such words."""
    inline = [id for found in _IN_A_LINE.findall(text) for id in re.findall("#([0-9]+)", re.sub(r"\(.*?\)", "", found))]
    return inline + re.findall(r"^[-*+] (?:\[.\] )?#([0-9]+)", "\n".join(_IN_A_LIST.findall(text)), re.M)
