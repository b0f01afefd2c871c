"""The places on a user's machine that the sandbox opens or hides."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from nightloop.system.sandbox.policy import Home

_SECRETS = """
    .ssh .gnupg .aws .azure .kube .docker .oci .netrc .git-credentials .pypirc .password-store .vault-token
    .terraform.d/credentials.tfrc.json .cargo/credentials .cargo/credentials.toml .gem/credentials
    .config/gcloud .config/gh .config/hub .config/glab-cli .config/doctl .config/op .config/rclone .config/sops
    .config/git/credentials .config/google-chrome .config/chromium .mozilla .local/share/keyrings
    .cache/huggingface/token .bash_history .zsh_history Library/Keychains
"""
# The environment variables that move one of these secrets, or a part of it, to another place.
_MOVED_SECRETS = {
    ".gnupg": "GNUPGHOME",
    ".aws": "AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE",
    ".azure": "AZURE_CONFIG_DIR",
    ".kube": "KUBECONFIG",
    ".docker": "DOCKER_CONFIG",
    ".netrc": "NETRC",
    ".password-store": "PASSWORD_STORE_DIR",
    ".config/gcloud": "CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS",
    ".config/gh": "GH_CONFIG_DIR",
}
_MOVED_PARENTS = {
    ".config/": "XDG_CONFIG_HOME",
    ".local/share/": "XDG_DATA_HOME",
    ".cache/": "XDG_CACHE_HOME",
    ".cache/huggingface/": "HF_HOME",
    ".cargo/": "CARGO_HOME",
}
_CONTROL_SOCKETS = """
    /run/docker.sock /run/docker /run/containerd /run/podman /run/dbus /run/systemd/private /run/libvirt /run/screen
    /run/snapd.socket /run/user /var/run/docker.sock /var/snap/lxd/common/lxd/unix.socket
"""
_XDG_CACHES = "pip uv pypoetry pdm pipenv pre-commit go-build yarn pnpm node node-gyp deno composer ccache sccache"
_CACHES = """
    .npm .cargo/registry .cargo/git go/pkg .m2/repository .gradle/caches .gradle/wrapper .bun/install/cache
    .yarn/berry .local/share/pnpm/store .nuget/packages Library/Caches
"""

_MOVED_CACHES = """
    PRE_COMMIT_HOME PIP_CACHE_DIR UV_CACHE_DIR POETRY_CACHE_DIR npm_config_cache NPM_CONFIG_CACHE YARN_CACHE_FOLDER
    GOCACHE GOMODCACHE CCACHE_DIR SCCACHE_DIR
"""
# These tools cannot work without their cache folder, and cannot create it from inside the sandbox.
_FIRST_USE = {"npm": ".npm", "cargo": ".cargo/registry", "go": "go/pkg", "mvn": ".m2/repository"}

SOCKET_VARIABLES = ("SSH_AUTH_SOCK", "SSH_AGENT_PID", "TMUX", "TMUX_PANE", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST")


def hidden() -> list[Path]:
    """Credentials, and sockets through which a command could act outside the sandbox."""
    named = [
        os.environ.get("SSH_AUTH_SOCK", ""),
        os.environ.get("TMUX", "").partition(",")[0],
        os.environ.get("DOCKER_HOST", "").removeprefix("unix://"),
        os.environ.get("DBUS_SESSION_BUS_ADDRESS", "").removeprefix("unix:path=").partition(",")[0],
        os.environ.get("XDG_RUNTIME_DIR", ""),
        f"{os.environ.get('TMUX_TMPDIR', '')}/tmux-{os.getuid()}",
        *_CONTROL_SOCKETS.split(),
    ]
    return [path for name in _SECRETS.split() for path in secret(name)] + _safe_to_hide(named)


def secret(name: str) -> list[Path]:
    """A credential's usual place in the home folder, and wherever the environment has moved it."""
    moved: list[str] = []
    for variable in _MOVED_SECRETS.get(name, "").split():
        moved += os.environ.get(variable, "").split(":")
    for parent, variable in _MOVED_PARENTS.items():
        if name.startswith(parent) and os.environ.get(variable):
            moved.append(f"{os.environ[variable]}/{name.removeprefix(parent)}")
    return [Path.home() / name, *_safe_to_hide(moved)]


def _safe_to_hide(names: list[str]) -> list[Path]:
    """Returns the absolute paths among `names`, except those that every command needs.

    People also set a variable such as KUBECONFIG to /dev/null, /tmp or their home folder, which must stay visible.
    """
    needed = (Path.home(), Path("/tmp"), Path(os.devnull))
    absolute = (name for name in names if name.startswith("/"))
    return [Path(name) for name in absolute if not any(path.is_relative_to(name) for path in needed)]


def caches() -> list[Path]:
    """Returns the package caches that commands may write to, and creates those that must exist beforehand."""
    moved = [os.environ.get(name, "") for name in _MOVED_CACHES.split()]
    moved += [f"{cargo}/{name}" for name in ("registry", "git") if (cargo := os.environ.get("CARGO_HOME"))]
    configured = [Path(name) for name in moved if name.startswith("/") and not Path.home().is_relative_to(name)]
    for folder in (*configured, *(Path.home() / name for tool, name in _FIRST_USE.items() if shutil.which(tool))):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    return [*configured, *(Path.home() / name for name in _CACHES.split())]


def cache_home() -> Home:
    """Returns the rules for ~/.cache. Shells and editors run code from it, so only build tools' folders are writable.

    Each writable folder costs every command a mount, so missing ones are not created. If a command creates one, that
    folder is private to the command.
    """
    return Home(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"), tuple(_XDG_CACHES.split()))
