"""A decision as a form on a page, and a form that was sent as a decision."""

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import msgspec

from nightloop.errors import UserError
from nightloop.model.actions import Accept, Action, Answer, Decision, Restore, Retry, Revise, Skip, Undo
from nightloop.model.placeholders import Placeholder
from nightloop.system.text import one_line

_KINDS: dict[str, type[Decision]] = {kind.__name__.lower(): kind for kind in get_args(Decision)}
# The fields that the user fills in, with their labels.
_ASKED: dict[type, dict[str, str]] = {
    Answer: {"text": "Your answer"},
    Retry: {"note": "A note for the next attempt"},
    Skip: {"reason": "Why it is set aside"},
    Accept: {"paths": "Paths to allow, one a line"},
    Revise: {"text": "What should change"},
    Undo: {
        "note": "What the next attempt should do otherwise",
        "skip": "Do not redo it",
        "force": "Even if other tasks or the checks need it",
    },
    Restore: {"branch": "A name for the branch"},
}


class FormField(NamedTuple):
    name: str
    label: str
    value: str
    is_required: bool


class Form(NamedTuple):
    decision: str
    given: dict[str, object]
    fields: list[FormField]
    switches: dict[str, str]  # Labels, by name.


def of(action: Action | None) -> Form | None:
    """None for an action that is no decision, such as starting a run."""
    if not isinstance(action, Decision):
        return None
    asked = _ASKED.get(type(action), {})
    form = Form(type(action).__name__.lower(), {}, [], {})
    for name, value in msgspec.structs.asdict(action).items():
        if name not in asked:
            form.given.update({name: value} if value else {})
        elif isinstance(value, bool):
            form.switches[name] = asked[name]
        elif value != ():  # Most proposals name their paths, and those need only the button.
            text = "\n".join(value) if isinstance(value, tuple) else value
            form.fields.append(FormField(name, asked[name], "" if text in Placeholder else text, text in Placeholder))
    return form


def decision(name: str, sent: Mapping[str, str]) -> Decision:
    if name not in _KINDS:
        raise UserError(f"There is no decision {one_line(name, 40)}. Send one of: {', '.join(_KINDS)}.")
    kind = _KINDS[name]
    if unknown := sent.keys() - kind.__struct_fields__:
        raise UserError(f"{name} has no field {one_line(min(unknown), 40)}. Leave it out.")
    fields: dict[str, Any] = dict(sent)
    if "paths" in sent:
        fields["paths"] = [line.strip() for line in sent["paths"].splitlines() if line.strip()]
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"That is no valid {name}: {error}.") from error
