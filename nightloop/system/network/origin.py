"""The rule that tells a server of the project from one of the user's services."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

# Programs, images and main classes. A database runs none of the project's code, wherever it keeps its data.
_DATABASE = re.compile(
    r"postgres(ql)?|postmaster|postgis|pgbouncer|mysqld?|mariadbd?|mongo(d|s|db)?|(redis|valkey|keydb)(-server|-stack)?"
    r"|dragonfly|memcached|clickhouse(-server)?|cockroach|couchdb|cassandra|influx(d|db)|neo4j|etcd|minio|meilisearch"
    r"|qdrant|elasticsearch|opensearch|rabbit(mq)?|nats(-server)?|mosquitto|beanstalkd|(cp-)?(kafka|zookeeper)|redpanda"
    r"|kafka\.Kafka|org\.(elasticsearch|opensearch|neo4j|apache\.(cassandra|zookeeper))\.\S+"
)


@dataclass(frozen=True)
class Origin:
    """What is known of a process or a container."""

    name: str
    paths: Sequence[Path] = ()  # the real paths that it runs from
    database: bool = False
    our_child: bool = False


def is_database(names: Iterable[str]) -> bool:
    return any(map(_DATABASE.fullmatch, names))


def from_project(origin: Origin, folders: Sequence[Path]) -> bool:
    """Whether it runs from one of the folders. A folder that has `.git` is a checkout, and any other holds workspaces.

    A database in a checkout is the user's. One in a workspace holds what another task put there.
    """
    if origin.database:
        folders = [folder for folder in folders if not os.path.exists(folder / ".git")]
    return origin.our_child or any(path.is_relative_to(folder) for path in origin.paths for folder in folders)
