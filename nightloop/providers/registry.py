"""Finds a provider by its name, and knows what all of them keep secret."""

import importlib
from collections.abc import Mapping
from pathlib import Path

from nightloop.providers.base import Provider
from nightloop.state.settings import CLIS, Settings


def load(cli: str, settings: Settings) -> Provider:
    provider: Provider = importlib.import_module(f"{__package__}.{cli}").PROVIDER(settings)
    return provider


def without_keys(env: Mapping[str, str]) -> dict[str, str]:
    """`env` less every provider's API keys and tokens."""
    keys = {key for provider in _all() for key in provider.key_names()}
    return {name: value for name, value in env.items() if name not in keys}


def foreign_keys(provider: Provider) -> set[str]:
    """The other vendors' keys. A CLI with none of its own may be any vendor's, and gets them all."""
    own = set(provider.key_names())
    return {key for other in _all() for key in other.key_names()} - own if own else set()


def private_paths() -> list[Path]:
    """The CLIs' homes and credential files, to hide from every command but the CLI that owns them."""
    return [path for provider in _all() for path in provider.private_paths()]


def _all() -> list[Provider]:
    return [load(cli, Settings()) for cli in CLIS]
