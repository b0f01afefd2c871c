"""Checks on a change that need no model. A gate is a file here with `check(task, change)`, which yields findings."""

import importlib
import pkgutil

from nightloop.backlog.task import Task
from nightloop.gates.finding import Finding
from nightloop.system.change import Change

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
_GATES = [module.check for module in _MODULES if hasattr(module, "check")]


def inspect(task: Task, change: Change) -> list[Finding]:
    return [finding for gate in _GATES for finding in gate(task, change)]
