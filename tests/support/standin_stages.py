"""Plays the stages of `nightloop run` at the stand-in."""

from nightloop.model.steps import Role
from support import ROOT
from support.project import AGENT_STEPS
from support.standin import Run

AGENTS = {step.stage: step.agent for step in AGENT_STEPS}
STAGES = tuple(AGENTS)


def _opening(stage):
    return (ROOT / f"agents/{AGENTS[stage].prompt}.md").read_text().split("---\n")[2].strip().splitlines()[0]


def stage_of(seen):
    """Told by the first line of the stage's prompt."""
    (stage,) = (stage for stage in STAGES if _opening(stage) in seen.text)
    return stage


def doing(command):
    """A reply function: the planner plans, the critics pass, and the implementer runs `command`."""

    def reply(seen):
        stage = stage_of(seen)
        if stage == "implementer":
            return "Done." if seen.results else Run(command)
        if AGENTS[stage].role is Role.CRITIC:
            return {"verdict": "PASS", "reason": "It does what the task asks."}
        return "Make the change, then run the verify command."

    return reply
