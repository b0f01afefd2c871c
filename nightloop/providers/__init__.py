"""Agent CLIs. To add one, write `NAME.py` with a subclass of Provider as its `PROVIDER`, and list it in CLIS."""

from nightloop.providers.base import Provider
from nightloop.providers.call_types import Access, CallOutcome, Event, Quota, Request, Usage
from nightloop.providers.calls import ask, preflight
from nightloop.providers.events import activity
from nightloop.providers.registry import load, load_all

__all__ = [
    "Access",
    "CallOutcome",
    "Event",
    "Provider",
    "Quota",
    "Request",
    "Usage",
    "activity",
    "ask",
    "load",
    "load_all",
    "preflight",
]
