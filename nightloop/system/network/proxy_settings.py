"""Reads the user's proxy variables, and writes those that send a command to our proxy."""

import base64
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from nightloop.system import process


class UpstreamProxy(NamedTuple):
    host: str
    port: int
    headers: list[str]


def for_command(port: int, env: Mapping[str, str]) -> dict[str, str]:
    """The user's own no_proxy is left out, because only our proxy can reach those hosts."""
    values = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{port}")
    values["no_proxy"] = "localhost,127.0.0.1,::1,0.0.0.0"
    # Java reads no variables. JAVA_TOOL_OPTIONS would reach every JVM, but makes each print a line.
    java = " ".join(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https"))
    java += " -Dhttp.nonProxyHosts=localhost"
    options = {"GRADLE_OPTS": java, "MAVEN_OPTS": f"{java} -Daether.connector.http.useSystemProperties=true"}
    return {
        **values,
        **{name.upper(): value for name, value in values.items()},
        **{name: f"{env.get(name, '')} {value}".lstrip() for name, value in options.items()},
        # Node 22 obeys this too, but then prints a warning at every start.
        **({"NODE_USE_ENV_PROXY": "1"} if _node_version(env.get("PATH", "")) >= 24 else {}),
    }


def upstream(env: Mapping[str, str], scheme: str, host: str, port: int) -> UpstreamProxy | None:
    """The user's proxy for this destination. Raises OSError if it is of a kind that we cannot talk to."""
    value = _variable(env, f"{scheme}_proxy") or _variable(env, "all_proxy")
    exempt = _variable(env, "no_proxy").lower().replace(",", " ").split()
    if not value or any(_matches(entry, host, port) for entry in exempt):
        return None
    with suppress(ValueError):  # Its message could quote the password.
        url = urlsplit(value if "://" in value else f"http://{value}")
        if url.scheme == "http" and url.hostname:
            token = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()
            headers = [f"Proxy-Authorization: Basic {token}"] if url.username else []
            return UpstreamProxy(url.hostname, url.port or 80, headers)
    raise OSError(f"{scheme}_proxy or all_proxy must have the form http://HOST:PORT")


@cache
def _node_version(path: str) -> int:
    node = shutil.which("node", path=path)
    match = node and re.match(r"v(\d+)", process.run([node, "--version"], cwd=Path("/"), timeout=5).stdout)
    return int(match[1]) if match else 0


def _variable(env: Mapping[str, str], name: str) -> str:
    return env.get(name, env.get(name.upper(), ""))


def _matches(entry: str, host: str, port: int) -> bool:
    """An entry of no_proxy is `*`, a domain, an address or a network, and may end in a port."""
    if entry.count(":") == 1 or "]:" in entry:
        entry = entry.removesuffix(f":{port}")
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*.')}")
