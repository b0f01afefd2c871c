"""Loads a provider by name, and collects the keys and paths that the providers must keep private."""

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
    """Returns the variables to withhold from this CLI, because they hold the keys of other vendors.

    A CLI that names no keys of its own, such as a shell command, could be any vendor's. Nothing is withheld from it.
    """
    own_keys = set(provider.key_names())
    if not own_keys:
        return set()
    return {key for other in _all() for key in other.key_names()} - own_keys


def private_paths() -> list[Path]:
    """The CLIs' homes and credential files, to hide from every command but the CLI that owns them."""
    return [path for provider in _all() for path in provider.private_paths()]


def _all() -> list[Provider]:
    return [load(cli, Settings()) for cli in CLIS]
