"""The network of a critic and of its probes, which must use no service that they did not start."""

from collections.abc import Iterable

from nightloop.system.sandbox import system_paths
from nightloop.system.sandbox.policy import Network, Policy


def policy(relayed: Iterable[int] = ()) -> Policy:
    """A loopback that leads to the local servers on the `relayed` ports alone, and no database's socket."""
    databases = tuple(path for path in system_paths.readable() if system_paths.is_database_socket(str(path)))
    return Policy(network=Network.PRIVATE, only_ports=frozenset(relayed), hidden=databases)
