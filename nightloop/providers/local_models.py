"""Finds the ports on which a CLI's model, or a gateway to it, may run on this machine."""

import re
from collections.abc import Iterable

LOCAL_MODEL_SERVERS = {"ollama": "localhost:11434", "lmstudio": "localhost:1234"}
_PORT = re.compile(r"(?<=[\w\]]):(\d{1,5})\b")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_WITHOUT_PORT = re.compile(r"\b(https?)://(?:localhost|127\.0\.0\.1)(?![\w:.])")


def ports_in(addresses: Iterable[str]) -> set[int]:
    text = " ".join(addresses)
    return {*map(int, _PORT.findall(text)), *(_DEFAULT_PORTS[scheme] for scheme in _WITHOUT_PORT.findall(text))}
