"""The time to start `true` in a workspace's sandbox: `.loop-env/bin/python benchmarks/sandbox_start.py`."""

import os
import statistics
import time
from pathlib import Path

from harness import project

from nightloop.run.runtime import open_runtime
from nightloop.state.project import Project
from nightloop.system.sandbox import Network, Policy

CACHES = (".npm", ".cache/pip", ".cache/uv", ".cargo/registry", "go/pkg/mod")


def milliseconds(workspace, network):
    started = time.perf_counter()
    assert workspace.shell("true", 10, Policy(network=network)).ok
    return 1000 * (time.perf_counter() - started)


with project(0) as it:
    for cache in CACHES:
        Path(it.env["HOME"], cache).mkdir(parents=True)
    os.environ.clear()
    os.environ.update(it.env)
    runtime = open_runtime(Project(it.root), Project(it.root).settings())
    with runtime.pool.take() as workspace:
        workspace.prepare(runtime.repo.resolve("HEAD"))
        print("| Command | Median of 200 | Target |\n|---|--:|---|")
        for name, network in (("Set-up or an agent", Network.HOST), ("A check, with its loopback", Network.PRIVATE)):
            median = statistics.median(milliseconds(workspace, network) for _ in range(200))
            print(f"| {name} | {median:.1f} ms | under 25 ms |")
