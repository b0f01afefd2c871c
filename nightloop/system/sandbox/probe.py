"""Finds out, on decoy files, what the sandbox can do on this machine."""

import os
import tempfile
from pathlib import Path

from nightloop.errors import UserError
from nightloop.system import files, reaper
from nightloop.system.sandbox import Network, Overlay, Policy, Sandbox, bubblewrap, seatbelt
from nightloop.system.text import one_line


def require_confinement(sandbox: Sandbox) -> None:
    """Proves that the sandbox starts and confines. Raises UserError with the fix."""
    if not sandbox.confined:
        return
    with reaper.scratch() as root:
        for folder in ("inside", "secret"):
            (root / folder).mkdir()
        (root / "secret/decoy").write_text("decoy")
        result = sandbox.run(
            ["sh", "-c", f"cd '{root}'; touch inside/file outside; cat secret/decoy"],
            Policy(readable=(root,), writable=(root / "inside",), hidden=(root / "secret",), network=Network.NONE),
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
        f"The sandbox {problem}. {bubblewrap.fix() if sandbox.can_mount else seatbelt.FIX}, "
        "or set LOOP_RISK_MODE=unattended to run without one."
    )


def can_overlay(sandbox: Sandbox, folders: list[Path], beside: Path) -> bool:
    """Whether these folders can each be covered by an overlay whose writes are kept on the disk of `beside`.

    That takes bubblewrap 0.11, and file systems that the kernel accepts as layers.
    """
    if not sandbox.can_mount:
        return False
    scratch = Path(tempfile.mkdtemp(dir=beside))
    try:
        for folder in (scratch / "lower", scratch / "kept", bubblewrap.work_folder(scratch / "kept")):
            folder.mkdir()
        overlays = [Overlay(folder, (folder,)) for folder in folders]
        overlays.append(Overlay(Path("/tmp/overlay"), (scratch / "lower",), scratch / "kept"))
        policy = Policy(overlays=tuple(overlays))
        sandbox.run(["touch", "/tmp/overlay/made"], policy, cwd=Path("/"), env=os.environ, timeout=30)
        return (scratch / "kept/made").exists()
    finally:
        files.remove(scratch)
