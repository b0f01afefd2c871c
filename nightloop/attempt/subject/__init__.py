"""Writes a commit's subject in the way that most of the repository's recent subjects are written."""

import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from nightloop.attempt.subject import areas, kinds, parts
from nightloop.attempt.subject.areas import AreaExample
from nightloop.attempt.subject.history import PastCommit
from nightloop.attempt.subject.parts import TICKET, Slot, SubjectParts

_RECENT = 30  # Few enough that a convention which the project has just adopted soon wins.
_NEARLY_ALL = 0.9
# Only an ordinary word changes its case. `CSV`, `GitHub` and `parse_args` are names.
_ORDINARY_WORD = re.compile(r"[^\W\d_][a-zß-ÿа-я'’]*(-[a-z]+)*(?=,? |$)")
CONVENTIONAL = [PastCommit(parts.split("fix: an example"), [])]


class Topic(NamedTuple):
    """What a subject is written from."""

    title: str
    paths: Sequence[str]  # Relative to the repository's top.
    kind: str = ""  # Such as `fix`. If it is empty or unknown, it is guessed.
    mentions: Sequence[str] = ()  # Texts that may name its ticket, the surest first.
    issue: str = ""  # The number of the GitHub issue that it works on.


def write(topic: Topic, history: Sequence[PastCommit]) -> str:
    recent = [commit.subject for commit in history[:_RECENT]]
    slots = _usual_slots(recent)
    title = parts.split(topic.title, tuple(slot for slot in slots if slot != "ticket" or _ticket_in(topic, recent)))
    stated = map(kinds.named_by, (title.value("label"), title.value("emoji"), topic.kind.strip()))
    kind = next(filter(None, stated), "") or kinds.guess(title.words, topic.paths)

    subject = ""
    for slot in slots:
        used = [it.prefixes[slot] for it in recent if slot in it.prefixes]
        before, after = statistics.mode(prefix.marks for prefix in used)
        values = [prefix.value for prefix in used]
        if slot == "emoji":
            value = title.value(slot) or kinds.spelled(kind, values)
        elif slot == "ticket":
            value = _ticket_in(topic, recent)
        elif kinds.are_named_by(values):
            value = (kinds.spelled(kind, values) or kind) + _scope(topic, title, history)
        else:
            examples = [AreaExample(it.subject.value(slot), it.paths) for it in history]
            own = "" if kinds.are_named_by([title.value(slot)]) else title.value(slot)
            value = own or areas.choose(topic.paths, examples, is_required=True)
        if value:
            subject += before + value + after
    peers = [it.words for it in recent if it.prefixes.keys() >= set(slots)]
    return subject + _in_their_manner(title.words, peers)


def _usual_slots(recent: list[SubjectParts]) -> list[Slot]:
    """The prefixes that most subjects have, in their order."""
    places: dict[Slot, list[int]] = {}
    for subject in recent:
        for place, slot in enumerate(subject.prefixes):
            places.setdefault(slot, []).append(place)
    usual = [slot for slot in places if 2 * len(places[slot]) > len(recent)]
    return sorted(usual, key=lambda slot: statistics.mean(places[slot]))


def _scope(topic: Topic, title: SubjectParts, history: Sequence[PastCommit]) -> str:
    """What follows the kind, as in `(parser)!`."""
    labelled = [commit for commit in history if kinds.named_by(commit.subject.value("label"))]
    scopes = [commit.subject.scope for commit in labelled[:_RECENT]]
    tickets = list(filter(TICKET.fullmatch, scopes))
    label = title.value("label")
    if title.scope or (label and not kinds.named_by(label)):
        scope = title.scope or label
    elif 2 * len(tickets) > len(scopes):
        scope = _ticket_like(tickets, topic)
    else:
        examples = [AreaExample(it.subject.scope, it.paths) for it in labelled if not TICKET.match(it.subject.scope)]
        scope = areas.choose(topic.paths, examples, is_required=sum(map(bool, scopes)) >= _NEARLY_ALL * len(scopes))
    is_breaking = bool(label) and title.prefixes["label"].is_breaking
    return (f"({scope})" if scope else "") + "!" * is_breaking


def _ticket_in(topic: Topic, recent: list[SubjectParts]) -> str:
    return _ticket_like([it.value("ticket") for it in recent], topic)


def _ticket_like(used: list[str], topic: Topic) -> str:
    """The task's own ticket in a tracker that the project uses. A number is never taken from an earlier commit."""
    keys = dict.fromkeys(match["key"] for match in map(TICKET.fullmatch, used) if match)
    for text in (topic.title, *topic.mentions):
        for key in keys:
            if topic.issue and key.lower() in ("#", "gh-"):
                return key + topic.issue
            if len(numbers := set(re.findall(rf"(?<!\w){re.escape(key)}(\d+)\b", text, re.I))) == 1:
                return f"{key}{numbers.pop()}"
    return ""


def _in_their_manner(words: str, peers: list[str]) -> str:
    """With their capital and their full stop."""
    words = words.rstrip(".") or words
    initials = [peer[0] for peer in peers if _ORDINARY_WORD.match(peer)]
    capitals, small = sum(map(str.isupper, initials)), sum(map(str.islower, initials))
    if capitals != small and _ORDINARY_WORD.match(words):
        words = (words[0].upper() if capitals > small else words[0].lower()) + words[1:]
    has_stop = 2 * sum(peer.endswith(".") for peer in peers) > len(peers)
    return words + "." if has_stop and not words.endswith(tuple(".?!…")) else words
