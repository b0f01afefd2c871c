"""Renders the pages. Every value is escaped, and passes the secret filter on its way."""

import base64
import hashlib
import time
from collections import Counter
from collections.abc import Collection
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from nightloop.errors import typed_path
from nightloop.model.actions import Action, Invoke, Pause, Restore, Resume, Retry, Revise, Skip, Stop, Undo
from nightloop.queries.cost import tokens
from nightloop.state import known_projects, rewards
from nightloop.views import all_projects, attempt_details, command_lines, formatting, redaction, sentences
from nightloop.views.all_projects import ProjectStatus
from nightloop.views.summary import Summary
from nightloop.views.task_rows import TaskRow
from nightloop.views.terminal import layout
from nightloop.views.web import diffs, forms, graph, task_details, timeline
lazy from nightloop.views.web import experiment_plot

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPT, _LIVE_SCRIPT = ((_TEMPLATES / name).read_text("utf-8") for name in ("page.js", "live.js"))
_HASHES = " ".join(
    f"'sha256-{base64.b64encode(hashlib.sha256(it.encode()).digest()).decode()}'" for it in (_SCRIPT, _LIVE_SCRIPT)
)
POLICY = (
    f"default-src 'none'; script-src {_HASHES}; style-src 'unsafe-inline'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'"
)


class Live(NamedTuple):
    """What the dashboard adds to a page."""

    token: str
    allow_write: bool
    opened: Collection[str] | None = None  # For an update: the ids of the only entries whose details are wanted.


def project(summary: Summary, live: Live | None = None) -> str:
    opened = live.opened if live else None
    if opened is None:
        evidence = task_details.of_page(summary)
    else:
        evidence = task_details.of_tasks(summary, {entry.partition("-")[2] for entry in opened})
    landed = sorted(summary.landed, key=lambda it: not it.attempt.flags)
    # An id can land twice in a night, if the backlog was replaced. Only the later has the id's evidence.
    latest = {it.attempt.task_id: it.attempt for it in summary.landed}
    return _render(
        "project.html",
        live,
        title=all_projects.name(summary.project, known_projects.projects()) if live else summary.project.root.name,
        summary=summary,
        now=summary.now,
        landed=landed,
        latest=latest,
        rows=sorted(summary.rows.values(), key=lambda row: [int(part) for part in row.task.id.split(".")]),
        said=sentences.owners_words(summary),
        evidence=evidence,
        opened=opened,
        painter=diffs.Painter(),
        typed=partial(command_lines.from_anywhere, project=summary.project),
        link=lambda task_id: f"#landed-{task_id}" if task_id in latest else f"#task-{task_id}",
        controls=_controls(summary),
        plot=_plot(summary),
        timeline=timeline.build(summary),
        graph=graph.build(summary.rows),
        spending=_spending(summary),
    )


def projects(statuses: list[ProjectStatus], live: Live) -> str:
    return _render("projects.html", live, title="Projects", statuses=statuses, now=time.time())


def _controls(summary: Summary) -> list[Action]:
    offers: list[tuple[Action, object]] = [
        (Resume(), summary.control.paused or summary.limits),
        (Pause(), not summary.control.paused),
        (Stop(), summary.live and not summary.control.stop),
    ]
    return [action for action, applies in offers if applies]


def _choices(row: TaskRow) -> list[Action]:
    """What the user can always decide about a task in this state."""
    task_id = row.task.id
    if row.state == "done":
        return [Revise(task_id), Undo(task_id)]
    return [Retry(task_id)] if row.skipped else [Retry(task_id), Skip(task_id)]


def _judged(action: Action) -> str:
    """The route or run, if the action is to judge one."""
    return action.arguments[1] if isinstance(action, Invoke) and action.arguments[0] == "reward" else ""


def _plot(summary: Summary) -> object:
    if not summary.experiment:
        return None
    return experiment_plot.build(summary.experiment.status)


def _spending(summary: Summary) -> list[tuple[str, int, int, float]]:
    """By stage: tokens, those of them that came from the provider's cache, and seconds."""
    spent, cached, seconds = Counter[str](), Counter[str](), dict[str, float]()
    for stage in summary.stages:
        name = stage["stage"]
        spent[name] += tokens(stage)
        cached[name] += stage.get("cached_tokens", 0)
        seconds[name] = seconds.get(name, 0) + stage.get("seconds", 0)
    return [(name, total, cached[name], seconds[name]) for name, total in spent.most_common() if total]


def _filtered(value: Any) -> Any:
    if type(value) is not str or (len(value) < 6 and value.isprintable()):  # markup, or too short to hold a secret
        return value
    return redaction.without_home(redaction.without_secrets(value))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_filtered,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "formatting": formatting,
        "sentences": sentences,
        "command_lines": command_lines,
        "fit": lambda text, width: layout.fit(_filtered(text), width),  # Half a secret would not be recognised.
        "form_of": forms.of,
        "choices": _choices,
        "judged": _judged,
        "restore": Restore,
        "typed_path": typed_path,
        "headline": attempt_details.headline,
        "kind": timeline.colour,
        "node_size": (graph.WIDTH, graph.HEIGHT),
        "reward_values": rewards.VALUES,
        "policy": Markup(POLICY),
        "script": Markup(_SCRIPT),
        "live_script": Markup(_LIVE_SCRIPT),
        "style": Markup((_TEMPLATES / "page.css").read_text("utf-8")),
    }
    return environment


def _render(name: str, live: Live | None, *, now: float, **values: Any) -> str:
    return (
        _environment()
        .get_template(name)
        .render(
            token=Markup(live.token if live else ""),
            writable=bool(live and live.allow_write),
            as_of=time.strftime("%a %d %b %Y, %H:%M %Z", time.localtime(now)),
            **values,
        )
    )
