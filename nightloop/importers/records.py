"""Tasks that are JSON or YAML objects. Tools and people name the same things in different ways."""

import re
from typing import Any

from nightloop.errors import UserError
from nightloop.importers.model import Item
from nightloop.importers.source import Source

# How a text says that a task waits for others, up to where it names them.
WAITS_FOR = r"(?<!not )(?<!no )(?<!longer )\b(?:depends(?:\s++on)?|dependenc(?:y|ies)|deps|blocked\s++by)[\s:*]*+"

_DONE = {"true", "yes", "1", "x", "done", "closed", "complete", "completed", "passed", "merged"}
_ASIDE = {"cancelled", "canceled", "deferred", "skipped", "wontfix", "tombstone", "pinned", "blocked"}
_LEVELS = {"critical": 0, "high": 1, "medium": 2, "low": 3}
_BOOKKEEPING = re.compile(r"(created|updated|closed|started)(at|by)|owner|author|assignees?|contenthash|parentid")


class Record:
    """Keys are taken one by one, whatever their case and underscores. What is left becomes the task's details."""

    def __init__(self, entry: Any) -> None:
        fields = entry if isinstance(entry, dict) else {"title": entry}
        self._left = {re.sub(r"[\s_-]", "", key.lower()): (key, value) for key, value in fields.items()}

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def take(self, *keys: str) -> Any:
        return next((value for key in keys if (value := self._left.pop(key, ("", ""))[1])), "")

    def text(self, *keys: str) -> str:
        return prose(self.take(*keys)).strip()

    def list(self, *keys: str) -> list[Any]:
        value = self.take(*keys)
        return value if isinstance(value, list) else [value] if value else []

    def rest(self) -> str:
        return prose({key: value for name, (key, value) in self._left.items() if not _BOOKKEEPING.fullmatch(name)})


def records(entries: Any, source: Source) -> list[Record]:
    if not isinstance(entries, list):
        raise UserError(f"{source.path} has no tasks: they are not written as a list. Make them one.")
    return [Record(entry) for entry in entries if entry]


def any_has(entries: Any, *keys: str) -> bool:
    return isinstance(entries, list) and any(key in record for record in map(Record, entries) for key in keys)


def item(record: Record) -> Item:
    """Reads what is left of a record, once its format has taken its own keys."""
    description = record.text("description", "body")
    title = record.text("title", "name", "task", "story", "feature", "summary") or description.partition("\n")[0]
    status, tick = record.text("status", "state").lower(), record.text("passes", "completed", "done").lower()
    id, depends, priority = record.text("id"), _dependencies(record), _priority(record.text("priority"))
    criteria = [prose(entry) for entry in record.list("acceptancecriteria", "acceptance", "criteria") if entry]
    checks = record.list("verify", "verifycommands", "verifycommand", "verificationcommands", "validationcommand")
    rest = record.rest()
    only_waits = status == "blocked" and depends
    return Item(
        id=id,
        title=title or rest.partition("\n")[0],  # YAML reads "- Add login: with OAuth" as a key
        done=(tick or status) in _DONE,
        depends=depends,
        details="\n\n".join(
            filter(None, [description if description != title else "", rest, prose({"checks": checks})])
        ),
        criteria=criteria,
        commands=[command for check in checks if (command := Record(check).text("command", "run", "title"))],
        priority=priority,
        aside=status if status in _ASIDE and not only_waits else "",
    )


def _dependencies(record: Record) -> list[str]:
    entries = record.list("dependson", "dependencies", "depends", "deps", "blockedby")
    texts = (Record(entry).text("id", "number") if isinstance(entry, dict) else prose(entry) for entry in entries)
    ids = (id.strip() for text in texts for id in text.split(","))
    return list(dict.fromkeys(id for id in ids if id and id.lower() != "none"))


def _priority(text: str) -> float:
    number = re.fullmatch(r"[pP]?(-?[0-9]{1,9}(?:\.[0-9]+)?)", text)
    return float(number[1]) if number else _LEVELS.get(text.lower(), _LEVELS["medium"])


def prose(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join("- " + text.replace("\n", "\n  ") for part in value if (text := prose(part)))
    if isinstance(value, dict):
        texts = [(key, prose(part)) for key, part in value.items() if part]
        return "\n".join(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}" for key, text in texts)
    return str(value).strip()
