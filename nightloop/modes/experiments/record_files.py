"""`experiments/`: for each run and each route, a compact record that is safe to share, and a private one.

A compact record holds only ids, numbers and fixed words, so no path, secret or agent's text can get into it.
"""

import time
from typing import Any

import msgspec

from nightloop.model.exceptions import StopRun
from nightloop.modes.experiments.routes import OPEN, Route
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.state import evidence, json_files
from nightloop.state.project import Project

_ARTIFACTS = {
    "plan": evidence.PLAN,
    "diff": evidence.DIFF,
    "verify_log": evidence.VERIFY,
    "findings": evidence.FINDINGS,
}


def compact(status: ExperimentStatus, route: Route) -> dict[str, Any]:
    folder, guardrails = status.history.evidence(route).folder, route.details.guardrails
    artifacts = {name: (folder / file).exists() for name, file in _ARTIFACTS.items()}
    return {
        "id": route.id,
        "run": route.run,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(route.at)),
        "result": route.result,
        "classification": route.classification,
        "recommended_action": route.classification.recommended_action,
        "health_check": {
            "measured": bool(route.comparison),
            "comparable": status.is_comparable(route),
            "guardrails_hold": None if guardrails is None else not any(guardrail.problem for guardrail in guardrails),
        },
        "artifacts": artifacts | {"samples": bool(route.details.samples), "commit": bool(route.commit)},
        "metric": route.comparison and route.comparison._asdict(),
        "fingerprint": route.details.fingerprint or None,
        "commit": route.commit or None,
    }


def write_routes(status: ExperimentStatus) -> None:
    """Writes those that are new or have changed, which also makes up for any that a crash left out."""
    folder = status.project.state / "experiments"
    written = {path.stem for path in folder.glob("E*.json")}
    for route in status.routes:
        if (
            route.id not in written
            or route.result in OPEN
            or (folder / f"{route.id}.json").stat().st_mtime < route.at + 1
        ):
            private = {"route": route.name, "why": route.why, "evidence": status.history.evidence(route).name}
            _write(status.project, route.id, compact(status, route), private | msgspec.to_builtins(route.details))


def write_run(status: ExperimentStatus, run_id: str, end: StopRun) -> None:
    write_routes(status)
    record = {
        "id": run_id,
        "status": end.status,
        "classification": status.next.classification,
        "recommended_action": status.next.classification.recommended_action,
        "health_check": {"board_valid": not status.problem, "missing_gates": status.missing_gates},
        "artifacts": {"baseline": bool(status.baseline), "routes": [it.id for it in status.routes if it.run == run_id]},
    }
    baseline = status.baseline and status.baseline._asdict()
    _write(status.project, run_id, record, {"reason": str(end), "baseline": baseline, **status.readiness()})


def _write(project: Project, name: str, shareable: dict[str, Any], private: dict[str, Any]) -> None:
    folder = project.state / "experiments"
    with project.lock():
        (folder / "private").mkdir(mode=0o700, parents=True, exist_ok=True)
        project.write(folder / "private" / f"{name}.json", json_files.dump(private), sync=False)
        project.write(folder / f"{name}.json", json_files.dump(shareable), sync=False)
