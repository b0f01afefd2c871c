"""The sandbox that every agent, verify command, set-up command, commit hook and git filter runs in."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nightloop.system import process, reaper
from nightloop.system.network.servers import Servers
from nightloop.system.sandbox import advice, bubblewrap, caches, gh_sign_in, grants, seatbelt, system_paths, toolchains
from nightloop.system.sandbox.policy import Alias, Home, Network, Overlay, Policy
from nightloop.system.sandbox.tool_settings import ToolSettings
from nightloop.system.secrets import Secrets
lazy from nightloop.system.network.loopback import PRELUDE_PATHS, PrivateLoopback

__all__ = ["Alias", "Home", "Network", "Overlay", "Policy", "Sandbox", "SandboxResult"]

# The sockets and files that these name are not there. git's settings are all in the sandbox's ~/.gitconfig.
_DROPPED = ("SSH_AUTH_SOCK", "SSH_AGENT_PID", "TMUX", "TMUX_PANE", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST")
_DROPPED_PREFIXES = ("XDG_RUNTIME_DIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_COUNT", "GIT_CONFIG_KEY", "GIT_CONFIG_VALUE")


@dataclass(frozen=True)
class SandboxResult(process.Result):
    """The user's secrets are hidden in its output."""

    advice: str = ""  # How to grant a hidden path that it complained about, or a withheld variable that it failed on.
    services: tuple[str, ...] = ()  # The user's local services that it connected to from a private loopback.


class Sandbox:
    """Runs commands under a policy. With `confined=False`, only secrets are withheld and processes cleaned up."""

    def __init__(
        self,
        *,
        confined: bool,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        project: Sequence[Path] = (),
        secrets: Secrets | None = None,
    ) -> None:
        """`readable` and `writable` are the user's settings. `project` holds the checkout and the workspaces."""
        self.confined = confined
        self.can_mount = confined and sys.platform == "linux"
        self.readable, self.writable, self.project = tuple(readable), tuple(writable), tuple(project)
        self.secrets = secrets or Secrets(os.environ)
        self.servers = Servers(project)
        # The owner may replace this with a context manager, which is entered around each command.
        self.around: Callable[[], AbstractContextManager[object]] = nullcontext

    def run(
        self,
        argv: Sequence[str],
        policy: Policy,
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: str = "",
        timeout: float,
        silence: float | None = None,
        merge_stderr: bool = False,
        on_line: Callable[[str], bool | None] | None = None,
        on_output: Callable[[str], None] | None = None,
    ) -> SandboxResult:
        """`process.run`, under `policy`. `cwd` is the path that the command sees, and the policy must show it."""
        env, hide = {**self.environment(env, policy), "PWD": str(cwd)}, self.secrets.hide
        loopback, temp = None, None
        with ExitStack() as stack:
            stack.enter_context(self.around())
            if self.can_mount and policy.network in (Network.PRIVATE, Network.PRIVATE_WITH_PROJECT_SERVERS):
                # The user's own proxy may need a password, which the command never sees.
                proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
                relays_all = policy.network is Network.PRIVATE_WITH_PROJECT_SERVERS
                loopback = PrivateLoopback(
                    self.servers, {**env, **proxies}, relay_project_servers=relays_all, only_ports=policy.only_ports
                )
                if policy.observer:
                    loopback.may_connect = policy.observer.may_use_services
                stack.enter_context(loopback)
                start = self._bubblewrap(replace(policy, readable=(*policy.readable, *PRELUDE_PATHS)), cwd)
                argv = [*start, *loopback.bwrap_arguments, "--", *loopback.prelude, *argv]
                env |= loopback.environment
            elif self.can_mount:
                argv = [*self._bubblewrap(policy, cwd), "--", *argv]
            elif self.confined:
                temp = stack.enter_context(reaper.scratch())
                argv = [*self._seatbelt(policy, temp), *argv]
            result = process.run(
                argv,
                cwd=None if self.can_mount else cwd,
                env=env,
                stdin=stdin,
                timeout=timeout,
                silence=silence,
                merge_stderr=merge_stderr,
                on_line=on_line and (lambda line: on_line(hide(line))),
                on_output=on_output and (lambda text: on_output(hide(text))),
                on_start=policy.observer.started if policy.observer else None,
                own_namespace=self.can_mount,
                pass_fds=loopback.pass_fds if loopback else (),
            )
        stdout, stderr = hide(result.stdout), hide(result.stderr)
        said = stdout[-20_000:] + stderr[-20_000:]
        said = said.replace(str(temp / "home"), str(Path.home())) if temp else said
        how_to_grant = self.advice_on_paths(said, policy, cwd)
        if not result.ok and (names := [name for name in self.secrets.withheld_named_in(said) if name not in env]):
            how_to_grant = f"{how_to_grant} {advice.to_pass(names, self.secrets.passed)}".lstrip()
        services = tuple(map(str, loopback.used)) if loopback else ()
        return SandboxResult(result.code, stdout, stderr, result.ending, result.seconds, how_to_grant, services)

    def environment(self, env: Mapping[str, str], policy: Policy) -> dict[str, str]:
        """What a command gets of `env`."""
        granted = [*policy.variables, *(self._tool_settings.registry_variables if policy.installs else ())]
        env = self.secrets.environment(env, granted)
        if not self.confined:
            return env
        kept = (name for name in env if name not in _DROPPED and not name.startswith(_DROPPED_PREFIXES))
        return {name: env[name] for name in kept} | {"TMPDIR": "/tmp"}

    def wrapper(self, policy: Policy, cwd: Path) -> list[str]:
        """What to put before a command that git starts with our environment. It cannot have a private loopback."""
        env = self.environment(os.environ, policy)
        dropped = [word for name in sorted(os.environ.keys() - env.keys()) for word in ("-u", name)]
        if self.can_mount:
            return ["env", *dropped, "TMPDIR=/tmp", *self._bubblewrap(policy, cwd), "--"]
        return ["env", *dropped, *self._seatbelt(policy, reaper.lasting_folder())]

    def advice_on_paths(self, output: str, policy: Policy, cwd: Path) -> str:
        """If the output complains about a path that is hidden, the line that would show it."""
        complaints = advice.complaints(output) if self.confined else []
        path = advice.hidden_path(complaints, self._whole(policy), cwd, self.project) if complaints else None
        return advice.to_read(path, self.readable) if path else ""

    def is_in_project(self, path: Path) -> bool:
        return any(Path(os.path.realpath(path)).is_relative_to(folder) for folder in self.project)

    @cached_property
    def _tool_settings(self) -> ToolSettings:
        return ToolSettings(self.project[0] if self.project else Path("/"))

    @cached_property
    def _defaults(self) -> Policy:
        """What every command gets. A program in the checkout is left out, as it may be built from the user's code."""
        found = (*toolchains.of(os.environ), *self._tool_settings.paths)
        tools = [path for path in found if not self.is_in_project(path)]
        credentials = [secret for path in tools for secret in grants.credentials_in(path) if secret not in tools]
        return Policy(
            writable=self.writable,
            readable=(*system_paths.readable(), *self._not_writable(tools), *self.readable),
            hidden=(*system_paths.hidden(), *credentials, gh_sign_in.file()),
            homes=tuple(Home(folder) for folder in (Path.home(), *caches.emptied())),
        )

    @cached_property
    def _default_mounts(self) -> bubblewrap.Mounts:
        return bubblewrap.Mounts().with_policy(self._defaults)

    def _bubblewrap(self, policy: Policy, cwd: Path) -> list[str]:
        return self._default_mounts.with_policy(self._own(policy)).arguments(policy.network, cwd)

    def _seatbelt(self, policy: Policy, temp: Path) -> list[str]:
        """`temp` is the command's own folder, which holds its home."""
        shared = policy.temp or temp
        whole = self._whole(replace(policy, writable=(*policy.writable, temp, shared)))
        # zsh and Claude Code each have a variable of their own for it.
        variables = {"TMPDIR": str(shared), "TMPPREFIX": f"{shared}/zsh", "CLAUDE_CODE_TMPDIR": str(shared)}
        variables |= seatbelt.make_home(temp / "home", whole, os.environ)
        servers = self.servers.listening() if policy.network is Network.PRIVATE else []
        start = seatbelt.wrap(whole, [server.port for server in servers if server.from_project])
        return ["env", *(f"{name}={value}" for name, value in variables.items()), *start]

    def _own(self, policy: Policy) -> Policy:
        """Adds the settings files that this command gets, and readies its homes, which it cannot do from inside."""
        for home in policy.homes:
            for name in (name for name in home.writable if name.endswith("/")):
                with suppress(OSError):
                    (home.folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        files = self._tool_settings.with_credentials if policy.installs else self._tool_settings.harmless
        chosen = (*self.readable, *self.writable)  # The user's own word wins.
        return replace(
            policy,
            readable=self._not_writable(policy.readable),
            aliases=(*(file for file in files if file.at not in chosen), *policy.aliases),
            hidden=tuple(path for path in (*self.project, *policy.hidden) if path not in chosen),
        )

    def _not_writable(self, paths: Sequence[Path]) -> tuple[Path, ...]:
        """A path in a folder that the user has made writable stays so, unless it is the project's own."""
        return tuple(it for it in paths if not any(map(it.is_relative_to, self.writable)) or self.is_in_project(it))

    def _whole(self, policy: Policy) -> Policy:
        return self._own(policy) | self._defaults
