"""Renders the pages. Every value is escaped, and passes the secret filter on its way."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from nightloop.queries.attempt_log import LoggedAttempt
from nightloop.queries.cost import tokens
from nightloop.state import rewards
from nightloop.system.text import excerpt
from nightloop.views import attempt_details, command_lines, formatting, redaction, sentences
from nightloop.views.all_projects import ProjectStatus
from nightloop.views.summary import Summary
from nightloop.views.terminal import layout
from nightloop.views.web import graph, timeline
lazy from nightloop.views.web import experiment_plot

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPT = (_TEMPLATES / "page.js").read_text("utf-8")
_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
POLICY = (
    f"default-src 'none'; script-src 'sha256-{_HASH}'; style-src 'unsafe-inline'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'"
)
_PART_LIMIT, _PAGE_LIMIT = 100_000, 4_000_000  # characters of evidence

Tried = list[tuple[LoggedAttempt, dict[str, str]]]


def project(summary: Summary, token: str = "") -> str:
    """With the dashboard's token, the page is live."""
    return _render(
        "project.html",
        title=summary.project.root.name,
        summary=summary,
        token=token,
        typed=partial(command_lines.from_anywhere, project=summary.project),
        plot=_plot(summary),
        timeline=timeline.build(summary),
        graph=graph.build(summary.rows),
        spending=_spending(summary),
        evidence=dict(_evidence(summary)),
    )


def projects(statuses: list[ProjectStatus], token: str) -> str:
    return _render("projects.html", title="Projects", statuses=statuses, token=token)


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


def _evidence(summary: Summary) -> Iterator[tuple[str, Tried]]:
    """For the tasks that need the user, then the night's, newest first, until the page is full."""
    needing = [row.attempts[-1] for row in summary.rows.values() if row.state == "blocked" and row.attempts]
    room, seen = _PAGE_LIMIT, set()
    for latest in (*needing, *reversed(summary.night)):
        if latest.task_id not in seen:
            seen.add(latest.task_id)
            chain, tried = summary.log.current_attempts(latest.task_id) or [latest], Tried()
            for attempt in chain:
                parts = attempt_details.parts(summary.project, attempt) if room > 0 else {}
                parts = {title: excerpt(text, _PART_LIMIT) for title, text in parts.items()}
                room -= sum(map(len, parts.values()))
                tried.append((attempt, parts))
            yield latest.task_id, tried


def _diff(text: str) -> Markup:
    """Of a part, whose secrets are hidden already. Escaping leaves what tells the kind of a line as it is."""
    runs = attempt_details.diff_sections(str(escape(redaction.without_home(text))))
    return Markup("".join(f'<span class="{kind}">{lines}</span>' for kind, lines in runs))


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
    environment.filters["diff"] = _diff
    environment.globals |= {
        "formatting": formatting,
        "sentences": sentences,
        "command_lines": command_lines,
        "fit": layout.fit,
        "headline": attempt_details.headline,
        "kind": timeline.colour,
        "node_size": (graph.WIDTH, graph.HEIGHT),
        "reward_values": rewards.VALUES,
        "policy": Markup(POLICY),
        "script": Markup(_SCRIPT),
        "style": Markup((_TEMPLATES / "page.css").read_text("utf-8")),
    }
    return environment


def _render(name: str, *, token: str, **values: Any) -> str:
    return _environment().get_template(name).render(token=Markup(token), **values)
