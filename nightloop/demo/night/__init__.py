"""A night of three tasks: a pass, a failed verify that is repaired, and a scope violation that is rolled back."""

from nightloop.demo import HERE, Scenario

SCENARIO = Scenario(
    introduction="""\
The agent in this demo is scripted: no model is called. Workspaces, gates, verify and commits are real.
It has three tasks in a small shell library:
  1. passes at once
  2. fails its verify command, and is repaired
  3. also edits a file outside its scope, which is rolled back""",
    project=HERE / "project",
    state={"backlog.md": HERE / "night/backlog.md", "config.env": HERE / "night/settings"},
    agent=HERE / "night/agent.sh",
    commands=("run -i 5", "status"),
)
