"""Loads a provider by name."""

import importlib

from nightloop.providers.base import Provider
from nightloop.state.settings import CLIS, Settings


def load(cli: str, settings: Settings) -> Provider:
    provider: Provider = importlib.import_module(f"{__package__}.{cli}").PROVIDER(settings)
    return provider


def load_all() -> list[Provider]:
    return [load(cli, Settings()) for cli in CLIS]
