"""One wrapper for every agent, verify command, set-up command and commit hook."""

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
    """With `confined=False` the same calls run unconfined, and processes are still cleaned up."""

    def __init__(self, *, confined: bool, writable: Sequence[Path] = (), hidden: Sequence[Path] = ()) -> None:
        self.confined = confined
        self.around: Callable[[], AbstractContextManager[object]] = nullcontext  # entered around each command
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
                if not _LINUX:  # where /tmp cannot be made private
                    env["TMPDIR"] = str(temp := stack.enter_context(reaper.scratch()))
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
        """The words that confine a command. `mentions` are the command's own, and its environment's values."""
        policy = self._widened(policy, cwd)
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

    def _widened(self, policy: Policy, cwd: Path) -> Policy:
        # A rule of its own would make a `cwd` inside the workspace read-only, and follow it if it were a link.
        covered = any(cwd.is_relative_to(path) for path in (*policy.writable, *policy.readable))
        return Policy(
            writable=(*self._writable, *policy.writable),
            readable=policy.readable if covered else (cwd, *policy.readable),
            hidden=tuple(path for path in (*self._hidden, *policy.hidden) if path not in _folders(policy.homes)),
            aliases=policy.aliases,
            homes=tuple(home for home in (self._cache_home, *policy.homes) if self._prepare(home)),
        )

    def _prepare(self, home: Home) -> bool:
        """Makes a home's writable folders, which cannot be made from inside. False where HOME is read-only."""
        if home not in self._prepared:
            with suppress(OSError):
                for name in ("", *(name for name in home.writable if name.endswith("/"))):
                    (home.folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
            self._prepared[home] = home.folder.is_dir()
        return self._prepared[home]


def _folders(homes: Sequence[Home]) -> set[Path]:
    return {home.folder for home in homes}
