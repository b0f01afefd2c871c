"""Whether a worker gave up."""

import pytest

from nightloop.agents.replies import reason_for_giving_up
from support.planning import says
from support.project import on_attempt, task


@pytest.mark.parametrize(
    "reply",
    [
        "BLOCKED: no key",
        "- BLOCKED: no key",
        "BLOCKED: no key\nQUESTION: where is it",
        "I looked.\n```\nBLOCKED: no key\n```\n",
        "## BLOCKED:\n\nno key",
        "BLOCKED: no key\r\n- use a dummy\r\n- wait",
        "I looked.\n\n**BLOCKED:** no key\n\nYou could:\n- use a dummy\n- wait",
        "1. Wrote the client\n2. Wrote its test\nBLOCKED: no key",
        "I cannot go on:\nBLOCKED: no key\nNOTE: I took port 80",
        "The states:\n- OPEN: new\n- BLOCKED: waits\n\nI wrote those. BLOCKED: no key",
    ],
)
def test_giving_up(reply):
    assert reason_for_giving_up(reply).startswith("no key")


@pytest.mark.parametrize(
    "reply",
    [
        "Add the states:\n- open, which is new\n- BLOCKED: waits",
        "Add a state:\n- BLOCKED: waits",
        "- BLOCKED: waits\n- closed",
        "OPEN: new\nBLOCKED: waits",
        "The states\nBLOCKED: waits\nDONE: closed",
        "1. Print a line\n   BLOCKED: waits\n2. Run verify",
        "1. Add the state. BLOCKED: is its label.\n2. Run verify",
        "It prints:\n\nBLOCKED: waits\n\nThen run verify.",
        "It prints this.\n```\nBLOCKED: waits\n```\nThen run verify.",
        "The plan.\n`BLOCKED:` is the new prefix.\nThen run verify.",
        "Done.\nNOTE: I kept the label. BLOCKED: is in capitals.",
    ],
)
def test_only_using_the_word(reply):
    assert reason_for_giving_up(reply) == ""


def test_a_plan_and_a_summary_may_list_a_state_called_blocked(project):
    project.backlog(task("1"))
    states = says("1. The states:\n- OPEN: new\n- BLOCKED: waits on a ticket\n- DONE: closed\n2. Run verify.")
    project.agent(planner=states, implementer=f"touch t1.txt; {states}")
    project.run()
    assert project.outcomes() == ["PASS"]


def test_an_implementer_that_only_talks_twice_is_taken_to_ask(project):
    project.backlog(task("1"))
    asks = "echo 'Tell me which currency to use.'"
    project.agent(implementer=on_attempt(asks, asks, asks, "touch t1.txt; echo done"))
    project.run(code=1)
    assert project.outcomes() == ["FAIL", "BLOCKED"]
    assert project.tasks()["1"]["reason"] == "Tell me which currency to use."
    project.cli("answer", "1", "Euros")
    project.run()
    assert project.landed() == ["1"]
