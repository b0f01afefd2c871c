"""The sandbox that every agent, verify command, set-up command and commit hook runs in."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from nightloop.errors import UserError
from nightloop.system import process, reaper
from nightloop.system.sandbox import bubblewrap, paths, seatbelt
from nightloop.system.sandbox.policy import Home, Policy
from nightloop.system.text import one_line

__all__ = ["Home", "Policy", "Sandbox", "paths"]

_LINUX = sys.platform == "linux"


class Sandbox:
    """Runs commands under a policy. With `confined=False` no policy is enforced, but processes are still cleaned up."""

    def __init__(self, *, confined: bool, writable: Sequence[Path] = (), hidden: Sequence[Path] = ()) -> None:
        self.confined = confined
        # The owner may replace this with a context manager, which is entered around each command.
        self.around: Callable[[], AbstractContextManager[object]] = nullcontext
        caches = []
        if confined:
            with suppress(OSError):
                caches = paths.caches()
        self._writable = (*filter(os.path.exists, caches), *writable)
        self._hidden = (*filter(os.path.exists, paths.hidden()), *hidden)
        self._cache_home = paths.cache_home()
        self._prepared: dict[Home, bool] = {}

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
    ) -> process.Result:
        """`process.run`, under `policy`. `cwd` is readable, and writable only if the policy says so."""
        env = {**env, "PWD": str(cwd)}
        with ExitStack() as stack:
            stack.enter_context(self.around())
            if self.confined:
                env = {name: value for name, value in env.items() if name not in paths.SOCKET_VARIABLES}
                env["TMPDIR"] = "/tmp"
                if not _LINUX:  # macOS cannot make /tmp private, so the command gets a temporary folder of its own.
                    temp = stack.enter_context(reaper.scratch())
                    env["TMPDIR"] = str(temp)
                    policy = replace(policy, writable=(*policy.writable, temp))
                argv = [*self.wrapper(policy, cwd, [*argv, *env.values()]), *argv]
            return process.run(
                argv,
                cwd=cwd,
                env=env,
                stdin=stdin,
                timeout=timeout,
                silence=silence,
                merge_stderr=merge_stderr,
                on_line=on_line,
                own_namespace=self.confined and _LINUX,
            )

    def wrapper(self, policy: Policy, cwd: Path, mentions: Sequence[str]) -> list[str]:
        """Returns the arguments to put before a command to confine it.

        `mentions` holds the command's arguments and the values of its environment. On Linux, the paths in /tmp that
        they mention stay readable.
        """
        policy = self._with_defaults(policy, cwd)
        return bubblewrap.wrap(policy, mentions) if _LINUX else seatbelt.wrap(policy)

    def probe(self) -> None:
        """Proves on decoy files that the sandbox starts and confines. Raises UserError with the fix."""
        if not self.confined:
            return
        with reaper.scratch() as root:
            for folder in ("inside", "secret"):
                (root / folder).mkdir()
            (root / "secret/decoy").write_text("decoy")
            result = self.run(
                ["sh", "-c", "touch inside/file outside; cat secret/decoy"],
                Policy(writable=(root / "inside",), hidden=(root / "secret",)),
                cwd=root,
                env=os.environ,
                timeout=30,
            )
            if not (root / "inside/file").exists():
                problem = f"cannot start ({one_line(result.stderr)})"
            elif (root / "outside").exists() or result.stdout:
                problem = "does not confine"
            else:
                return
        raise UserError(
            f"The sandbox {problem}. {bubblewrap.FIX if _LINUX else seatbelt.FIX}, "
            "or set LOOP_RISK_MODE=unattended to run without one."
        )

    def _with_defaults(self, policy: Policy, cwd: Path) -> Policy:
        """Adds what applies to every command: caches, hidden credentials, and read access to `cwd`."""
        # `cwd` gets a rule only if no other rule covers it. Inside a workspace, its own rule would make it read-only,
        # and would follow it if it were a link.
        covered = any(cwd.is_relative_to(path) for path in (*policy.writable, *policy.readable))
        return Policy(
            writable=(*self._writable, *policy.writable),
            readable=policy.readable if covered else (cwd, *policy.readable),
            hidden=tuple(path for path in (*self._hidden, *policy.hidden) if path not in _folders(policy.homes)),
            aliases=policy.aliases,
            homes=tuple(home for home in (self._cache_home, *policy.homes) if self._prepare(home)),
        )

    def _prepare(self, home: Home) -> bool:
        """Creates a home and its writable folders, which a command cannot do from inside the sandbox.

        Returns False if the home does not exist and cannot be created, as when HOME is read-only.
        """
        if home not in self._prepared:
            with suppress(OSError):
                for name in ("", *(name for name in home.writable if name.endswith("/"))):
                    (home.folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
            self._prepared[home] = home.folder.is_dir()
        return self._prepared[home]


def _folders(homes: Sequence[Home]) -> set[Path]:
    return {home.folder for home in homes}
