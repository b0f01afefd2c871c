"""Runs the project check on the branch as it is, and finds the strictest conditions under which it passes."""

from collections.abc import Callable
from dataclasses import replace

from nightloop.checks.conditions import Conditions
from nightloop.checks.result import CheckResult
from nightloop.checks.runner import CheckRunner
from nightloop.system.sandbox import Network
from nightloop.system.text import some


def settle(
    runner: CheckRunner, check: Callable[[], CheckResult | None], passes_beside_servers: Callable[[], bool]
) -> CheckResult | None:
    """Leaves the runner with those conditions. Returns the failure if there are none."""

    def passes(conditions: Conditions) -> bool:
        runner.use(conditions)
        return not check()

    strict = Conditions()
    runner.use(strict)
    red = check()
    if not red:
        return None
    is_private = runner.network is Network.PRIVATE
    runner.use(Conditions(on_host_network=True))
    can_relax_network = is_private and runner.network is Network.HOST  # The user's setting may forbid it.
    # The loosest comes next, so that a check that is simply red runs only twice.
    loosest = Conditions(sets_ci=False, on_host_network=can_relax_network)
    if not passes(loosest):
        runner.use(strict)
        return red
    if passes(strict):  # It was only flaky.
        return None
    if not can_relax_network:
        runner.use(loosest)
        return None
    if passes(Conditions(sets_ci=False)):
        return None
    needed = Conditions(on_host_network=True) if passes(Conditions(on_host_network=True)) else loosest
    if servers := runner.project_servers():
        runner.use(Conditions(sets_ci=needed.sets_ci))
        if passes_beside_servers():
            runner.use(strict)
            advice = (
                f"It passes only against {some(servers)}, which runs from your checkout and not from the code under "
                "test. Have the check start a server of its own."
            )
            return replace(red, advice=advice)
    runner.use(needed)
    return None
