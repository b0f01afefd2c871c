"""Where the sign-in of each cloud is kept, for a CLI that reaches its model through one."""

import os
from pathlib import Path
from typing import NamedTuple

from nightloop.system.sandbox import caches, grants


class Cloud(NamedTuple):
    folder: str  # in the home folder
    moved_by: tuple[str, ...]  # variables that name other files or folders
    variables: tuple[str, ...]

    def paths(self) -> tuple[Path, ...]:
        moved = (Path(os.environ[name]) for name in self.moved_by if os.environ.get(name, "").startswith("/"))
        return tuple(path for path in (caches.moved(self.folder), *moved) if not grants.is_too_wide(path))


AWS = Cloud(".aws", ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"), ("AWS_*",))
GOOGLE = Cloud(".config/gcloud", ("CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"), ("GOOGLE_*", "CLOUDSDK_*"))
AZURE = Cloud(".azure", ("AZURE_CONFIG_DIR",), ("AZURE_*",))
