"""`experiment status` as text."""

from collections.abc import Iterable

from nightloop.errors import command
from nightloop.model.route import RouteResult
from nightloop.modes.experiments.evaluation import shown
from nightloop.modes.experiments.routes import OPEN, Route
from nightloop.modes.experiments.status import ExperimentStatus, reward_action
from nightloop.state import evidence
from nightloop.views import command_lines
from nightloop.views.experiment_summary import ExperimentSummary, Facts
from nightloop.views.redaction import without_secrets
from nightloop.views.terminal.layout import cells, pad, paint, screen_size, wrap

_ROUTES_SHOWN = 30


def overview(summary: ExperimentSummary) -> str:
    status, width = summary.status, screen_size()[0]
    title = f"{status.project.root.name}: {status.board.objective if status.board else 'experiment'}"
    tried = _route_lines(status, status.routes[-_ROUTES_SHOWN:], width, explain_kept=False)
    if (left_out := len(status.routes) - _ROUTES_SHOWN) > 0:
        tried.insert(0, f"  {left_out} more: {command('experiment status --json')}")
    sections = {
        "Board": _table(summary.board_facts, width),
        "Active route": _route_lines(status, [status.active] if status.active else [], width),
        "Kept": _route_lines(status, status.kept, width),
        "Routes tried": tried,
        "Your judgments": [line for reward in status.history.rewards[-5:] for line in wrap(str(reward), width, "  ")],
        "Readiness": _table(summary.readiness_facts, width),
    }
    lines = [*(paint(line, bold=True) for line in wrap(title, width)), summary.headline]
    for name, body in sections.items():
        if body:
            lines += ["", paint(name, bold=True), *body]
    what = status.next.classification.recommended_action.replace("_", " the ")
    advice = command_lines.from_here(summary.next_action, status.project)
    return "\n".join([*lines, "", f"Next ({what}): {paint(advice, bold=True)}"])


def one_route(status: ExperimentStatus, route: Route) -> str:
    stored = status.history.evidence(route)
    facts = [("Result", f"{route.label}. {route.why}"), ("Classification", str(route.classification))]
    if commit := route.commit or route.details.candidate:
        facts.append(("Change", f"git show {commit[:12]}"))
    for side, by_name in route.details.samples.items():
        facts += [(f"{name}, {side}", " ".join(map(shown, values))) for name, values in by_name.items()]
    facts += [("Your judgment", str(reward)) for reward in route.rewards]
    if stored.folder.exists():
        facts.append(("Evidence", stored.name))
    blocks = ["\n".join([paint(f"{route.id} {route.name}", bold=True), *_table(facts, screen_size()[0])])]
    blocks += [without_secrets(stored.read(name)).strip() for name in (evidence.PLAN, evidence.FINDINGS)]
    if not route.rewards and route.result not in OPEN:
        blocks.append(f"To steer the next routes: {command_lines.from_here(reward_action(route), status.project)}")
    return "\n\n".join(filter(None, blocks))


def _route_lines(
    status: ExperimentStatus, routes: Iterable[Route], width: int, *, explain_kept: bool = True
) -> list[str]:
    lines = []
    for route in routes:
        lines += wrap(f"{route.id} {route.commit[:7]} {route.label}: {route.name}", width, "  ", 1)
        if explain_kept or route.result is not RouteResult.KEPT:
            caveat = " Measured under another set-up." if route.comparison and not status.is_comparable(route) else ""
            lines += wrap(route.why + caveat, width, "      ", 2)
    return lines


def _table(facts: Facts, width: int) -> list[str]:
    name_width = max((cells(name) for name, _ in facts), default=0)
    lines = []
    for name, text in facts:
        first, *rest = wrap(text, width, " " * (name_width + 4)) or [""]
        lines += [f"  {pad(name, name_width)}  {first.lstrip()}", *rest]
    return lines
