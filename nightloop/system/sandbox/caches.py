"""The folders in which the user's tools keep what they have downloaded or compiled. Commands never write them."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

_NODE = ("package.json",)
_PYTHON = ("pyproject.toml", "setup.py", "requirements.txt", "Pipfile")
_GRADLE = ("build.gradle", "build.gradle.kts")
_ALL = ("",)

_MOVED_PARENTS = {
    ".config/": "XDG_CONFIG_HOME",
    ".local/share/": "XDG_DATA_HOME",
    ".cache/": "XDG_CACHE_HOME",
    ".cache/huggingface/": "HF_HOME",
    ".local/share/pnpm/": "PNPM_HOME",
    ".cargo/": "CARGO_HOME",
    ".gradle/": "GRADLE_USER_HOME",
    "go/": "GOPATH",
}
_ON_MACOS = {
    ".local/share/pnpm/store": "Library/pnpm/store",
    ".local/share/hatch": "Library/Application Support/hatch",
    ".cache/yarn": "Library/Caches/Yarn",
    **{
        f".cache/{name}": f"Library/Caches/{name}"
        for name in ("pip", "pypoetry", "pdm", "pipenv", "go-build", "ms-playwright", "Cypress", "composer", "deno")
    },
}


class Cache(NamedTuple):
    usual: str  # Its path in the home folder.
    manifests: tuple[str, ...]  # A project with one of these files is likely to use it.
    variables: tuple[str, ...] = ()  # Each of these can move it.
    downloads: tuple[str, ...] = ()  # The subfolders whose large files are never changed in place.
    is_copied: bool = True  # If not, it is shown only where overlays make that free.

    @property
    def name(self) -> str:
        return self.usual.strip(".").replace("/", "-")

    @property
    def folder(self) -> Path:
        for variable in self.variables:
            if os.environ.get(variable, "").startswith("/"):
                return Path(os.environ[variable])
        return moved(_ON_MACOS.get(self.usual, self.usual) if sys.platform == "darwin" else self.usual)


PNPM_STORE = Cache(".local/share/pnpm/store", _NODE, ("npm_config_store_dir", "pnpm_config_store_dir"))
ALL = (
    Cache(".npm", _NODE, ("npm_config_cache", "NPM_CONFIG_CACHE"), ("_cacache",)),
    Cache(".cache/yarn", _NODE, ("YARN_CACHE_FOLDER",), _ALL),
    Cache(".yarn/berry", _NODE, ("YARN_GLOBAL_FOLDER",), _ALL),
    PNPM_STORE,
    Cache(".cache/pnpm", _NODE),
    Cache(".bun/install/cache", _NODE),
    Cache(".cache/node", _NODE, ("COREPACK_HOME",), _ALL),
    Cache(".cache/node-gyp", _NODE, (), _ALL),
    Cache(".cache/deno", _NODE, ("DENO_DIR",)),
    Cache(".cache/pip", _PYTHON, ("PIP_CACHE_DIR",), _ALL),
    Cache(".cache/uv", _PYTHON, ("UV_CACHE_DIR",), _ALL),
    Cache(".local/share/uv/python", _PYTHON, ("UV_PYTHON_INSTALL_DIR",), _ALL),
    Cache(".cache/pypoetry", _PYTHON, ("POETRY_CACHE_DIR",), _ALL),
    Cache(".cache/pdm", _PYTHON, (), _ALL),
    Cache(".cache/pipenv", _PYTHON, (), _ALL),
    Cache(".local/share/hatch", _PYTHON, ("HATCH_DATA_DIR",), _ALL),
    Cache(".cache/pre-commit", (".pre-commit-config.yaml",), ("PRE_COMMIT_HOME",), _ALL),
    Cache(".cargo/registry", ("Cargo.toml",), (), ("index", "cache")),
    Cache(".cargo/git", ("Cargo.toml",), (), ("db",)),
    Cache("go/pkg/mod", ("go.mod",), ("GOMODCACHE",), ("cache/download",)),
    Cache(".cache/go-build", ("go.mod",), ("GOCACHE",)),
    Cache(".m2/repository", ("pom.xml", *_GRADLE), (), _ALL),
    Cache(".m2/wrapper", ("pom.xml",), (), _ALL),
    Cache(".gradle/caches", _GRADLE),
    Cache(".gradle/native", _GRADLE),
    Cache(".gradle/wrapper", _GRADLE, (), _ALL),
    Cache(".cache/composer", ("composer.json",), ("COMPOSER_CACHE_DIR",), _ALL),
    Cache(".pub-cache", ("pubspec.yaml",), ("PUB_CACHE",), _ALL),
    Cache(".nuget/packages", (), ("NUGET_PACKAGES",), _ALL),
    Cache(".cache/ccache", (), ("CCACHE_DIR",)),
    Cache(".cache/sccache", (), ("SCCACHE_DIR",)),
    # Hatch and Poetry install a project's plugins into their own environment.
    Cache(".local/share/uv/tools", (), ("UV_TOOL_DIR",), is_copied=False),
    Cache(".local/share/pipx/venvs", (), is_copied=False),
    Cache(".local/pipx/venvs", (), is_copied=False),
    # Browsers and data that test tools download.
    Cache(".cache/ms-playwright", (*_NODE, *_PYTHON), ("PLAYWRIGHT_BROWSERS_PATH",), _ALL),
    Cache(".cache/puppeteer", _NODE, ("PUPPETEER_CACHE_DIR",), _ALL),
    Cache(".cache/Cypress", _NODE, ("CYPRESS_CACHE_FOLDER",), _ALL),
    Cache(".cache/selenium", (), ("SE_CACHE_PATH",), _ALL),
    Cache(".cache/prisma", _NODE, (), _ALL),
    Cache(".cache/mongodb-binaries", _NODE, (), _ALL),
    Cache(".cache/huggingface/hub", _PYTHON, ("HF_HUB_CACHE",), _ALL),
    Cache(".cache/torch", _PYTHON, ("TORCH_HOME",), _ALL),
    Cache("nltk_data", _PYTHON, ("NLTK_DATA",), _ALL),
    Cache("scikit_learn_data", _PYTHON, ("SCIKIT_LEARN_DATA",), _ALL),
)
VARIABLES = (*_MOVED_PARENTS.values(), *(variable for cache in ALL for variable in cache.variables))


def emptied() -> list[Path]:
    """Folders that commands get empty. Gradle's names the user's daemons, and its logs hold their environment."""
    return [folder for folder in [moved(".gradle/daemon")] if folder.is_dir()]


def moved(usual: str) -> Path:
    """A path in the home folder, or the place that a variable such as XDG_CONFIG_HOME has moved it to."""
    path = Path.home() / usual
    for parent, variable in _MOVED_PARENTS.items():
        if usual.startswith(parent) and os.environ.get(variable, "").startswith("/"):
            path = Path(os.environ[variable].partition(":")[0], usual.removeprefix(parent))
    return path
