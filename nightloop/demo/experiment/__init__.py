"""Five routes to a faster function. The agent is scripted; every time is really measured."""

from nightloop.demo import HERE, Scenario

SCENARIO = Scenario(
    introduction=(
        "A slow function, and five routes to a faster one. The agent and its critics are scripts.\n"
        "Every time is really measured, so the numbers, and what is kept, depend on this machine."
    ),
    project=HERE / "experiment/project",
    state={"board.yaml": HERE / "experiment/board.yaml"},
    agent=HERE / "experiment/agent.sh",
    commands=("experiment run -i 5", "experiment status"),
)
