"""Plays the stages of `nightloop run` at the stand-in."""

from support import ROOT
from support.standin import Run

STAGES = ("planner", "plan_critic", "implementer", "impl_critic")


def _opening(stage):
    return (ROOT / f"agents/{stage}.md").read_text().split("---\n")[2].strip().splitlines()[0]


def stage_of(seen):
    """Told by the first line of the stage's prompt."""
    (stage,) = (stage for stage in STAGES if _opening(stage) in seen.text)
    return stage


def doing(command):
    """A reply function: the planner plans, the critics pass, and the implementer runs `command`."""

    def reply(seen):
        match stage_of(seen):
            case "planner":
                return "Make the change, then run the verify command."
            case "implementer":
                return "Done." if seen.results else Run(command)
        return {"verdict": "PASS", "reason": "It does what the task asks."}

    return reply
