"""Reads tasks that are JSON or YAML objects, under the various key names that tools and people use."""

import re
from typing import Any

from nightloop.errors import UserError
from nightloop.importers.model import Item
from nightloop.importers.source import Source

# Matches words such as "depends on" or "blocked by", up to the point where the other tasks are named.
WAITS_FOR = r"(?<!not )(?<!no )(?<!longer )\b(?:depends(?:\s++on)?|dependenc(?:y|ies)|deps|blocked\s++by)[\s:*]*+"

_DONE = {"true", "yes", "1", "x", "done", "closed", "complete", "completed", "passed", "merged"}
_ASIDE = {"cancelled", "canceled", "deferred", "skipped", "wontfix", "tombstone", "pinned", "blocked"}
_LEVELS = {"critical": 0, "high": 1, "medium": 2, "low": 3}
_BOOKKEEPING = re.compile(r"(created|updated|closed|started)(at|by)|owner|author|assignees?|contenthash|parentid")


class SourceRecord:
    """A JSON or YAML object whose keys are removed as they are read. What remains becomes the task's details.

    Keys are looked up in lower case and without separators, so "dependson" finds both `dependsOn` and `depends_on`.
    A value that is not an object is treated as an object with only a title.
    """

    def __init__(self, entry: Any) -> None:
        fields = entry if isinstance(entry, dict) else {"title": entry}
        self._unread = {re.sub(r"[\s_-]", "", key.lower()): (key, value) for key, value in fields.items()}

    def __contains__(self, key: str) -> bool:
        return key in self._unread

    def take(self, *keys: str) -> Any:
        """Removes the keys in turn until one has a value, and returns that value, or else an empty string."""
        for key in keys:
            _, value = self._unread.pop(key, ("", ""))
            if value:
                return value
        return ""

    def text(self, *keys: str) -> str:
        return as_text(self.take(*keys)).strip()

    def list(self, *keys: str) -> list[Any]:
        value = self.take(*keys)
        if isinstance(value, list):
            return value
        return [value] if value else []

    def rest(self) -> str:
        """Returns the unread keys as text, leaving out bookkeeping such as timestamps and owners."""
        return as_text({key: value for name, (key, value) in self._unread.items() if not _BOOKKEEPING.fullmatch(name)})


def records(entries: Any, source: Source) -> list[SourceRecord]:
    if not isinstance(entries, list):
        raise UserError(f"{source.path} has no tasks: they are not written as a list. Make them one.")
    return [SourceRecord(entry) for entry in entries if entry]


def any_has(entries: Any, *keys: str) -> bool:
    """Whether `entries` is a list in which some object has one of the keys."""
    return isinstance(entries, list) and any(key in record for record in map(SourceRecord, entries) for key in keys)


def to_item(record: SourceRecord) -> Item:
    """Makes a task from the keys that are common to all formats. A format takes its own keys out first."""
    description = record.text("description", "body")
    title = record.text("title", "name", "task", "story", "feature", "summary") or description.partition("\n")[0]
    status = record.text("status", "state").lower()
    done_flag = record.text("passes", "completed", "done").lower()
    id = record.text("id")
    depends = _dependencies(record)
    priority = _priority(record.text("priority"))
    criteria = [as_text(entry) for entry in record.list("acceptancecriteria", "acceptance", "criteria") if entry]
    checks = record.list("verify", "verifycommands", "verifycommand", "verificationcommands", "validationcommand")
    rest = record.rest()
    details = [description if description != title else "", rest, as_text({"checks": checks})]
    blocked_by_dependencies = status == "blocked" and bool(depends)
    return Item(
        id=id,
        title=title or rest.partition("\n")[0],  # YAML reads "- Add login: with OAuth" as a key and a value.
        done=(done_flag or status) in _DONE,
        depends=depends,
        details="\n\n".join(filter(None, details)),
        criteria=criteria,
        commands=[command for check in checks if (command := SourceRecord(check).text("command", "run", "title"))],
        priority=priority,
        aside=status if status in _ASIDE and not blocked_by_dependencies else "",
    )


def _dependencies(record: SourceRecord) -> list[str]:
    ids: list[str] = []
    for entry in record.list("dependson", "dependencies", "depends", "deps", "blockedby"):
        text = SourceRecord(entry).text("id", "number") if isinstance(entry, dict) else as_text(entry)
        ids += [id.strip() for id in text.split(",")]
    return list(dict.fromkeys(id for id in ids if id and id.lower() != "none"))


def _priority(text: str) -> float:
    number = re.fullmatch(r"[pP]?(-?[0-9]{1,9}(?:\.[0-9]+)?)", text)
    return float(number[1]) if number else _LEVELS.get(text.lower(), _LEVELS["medium"])


def as_text(value: Any) -> str:
    """Writes a JSON value for people to read: a list as bullets, and an object as "key: value" lines."""
    if isinstance(value, list):
        return "\n".join("- " + text.replace("\n", "\n  ") for part in value if (text := as_text(part)))
    if isinstance(value, dict):
        texts = [(key, as_text(part)) for key, part in value.items() if part]
        return "\n".join(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}" for key, text in texts)
    return str(value).strip()
