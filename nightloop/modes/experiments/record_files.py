"""`experiments/`: for each run and each route, a compact record that is safe to share, and a private payload.

A compact record holds only ids, numbers and fixed words, so no path, secret or agent's text can get into it.
"""

import time
from typing import Any

from nightloop.modes.experiments.routes import OPEN, Route
from nightloop.modes.experiments.status import ACTIONS, ExperimentStatus
from nightloop.state import evidence, json_files
from nightloop.state.event_log import Event
from nightloop.state.project import Project
from nightloop.system import files

_ARTIFACTS = {
    "plan": evidence.PLAN,
    "diff": evidence.DIFF,
    "verify_log": evidence.VERIFY,
    "findings": evidence.FINDINGS,
}


def compact(standing: ExperimentStatus, trial: Route) -> dict[str, Any]:
    folder, guardrails = standing.ledger.evidence(trial).folder, trial.details.get("guardrails")
    return {
        "id": trial.id,
        "run": trial.run,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(trial.at)),
        "result": trial.result,
        "classification": trial.classification,
        "recommended_action": ACTIONS[trial.classification],
        "health_check": {
            "measured": bool(trial.comparison),
            "comparable": standing.is_comparable(trial),
            "guardrails_hold": None if guardrails is None else not any(it["problem"] for it in guardrails),
        },
        "artifacts": {name: (folder / file).exists() for name, file in _ARTIFACTS.items()}
        | {"samples": bool(trial.samples), "commit": bool(trial.commit)},
        "metric": trial.comparison and trial.comparison._asdict(),
        "fingerprint": trial.details.get("fingerprint"),
        "commit": trial.commit or None,
    }


def write_trials(standing: ExperimentStatus) -> None:
    """Those that are new or have moved on, which makes up for any that a crash left out."""
    project = standing.project
    written = {path.stem for path in (project.state / "experiments").glob("E*.json")}
    for trial in standing.trials:
        path = project.state / "experiments" / f"{trial.id}.json"
        if trial.id not in written or trial.result in OPEN or path.stat().st_mtime < trial.at + 1:
            payload = {"route": trial.route, "why": trial.why, "evidence": standing.ledger.evidence(trial).name}
            _write(project, trial.id, compact(standing, trial), payload | trial.details)


def write_run(standing: ExperimentStatus, end: Event) -> None:
    write_trials(standing)
    run, status, reason = end["run"], end["status"], end["reason"]
    trials = [trial.id for trial in standing.trials if trial.run == run]
    record = {
        "id": run,
        "status": status,
        "classification": standing.next.classification,
        "recommended_action": standing.next.action,
        "health_check": {"board_valid": not standing.problem, "missing_gates": standing.missing_gates},
        "artifacts": {"baseline": bool(standing.baseline), "routes": trials},
    }
    baseline = standing.baseline and standing.baseline._asdict()
    _write(standing.project, run, record, {"reason": reason, "baseline": baseline, **standing.readiness()})


def _write(project: Project, name: str, record: dict[str, Any], payload: dict[str, Any]) -> None:
    folder = project.state / "experiments"
    (folder / "private").mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write_atomic(folder / "private" / f"{name}.json", json_files.dump(payload), sync=False)
    files.write_atomic(folder / f"{name}.json", json_files.dump(record), sync=False)
