"""Joins the layers of an overlay, so that their number stays the same however often one is added."""

import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

_OPAQUE = "user.overlay.opaque"  # It marks a folder that hides the one in the layer below.


def fill_in(upper: Path, lower: Path) -> None:
    """Makes one layer of two, by giving `upper` a hard link to each file of `lower` that would show through it."""
    pairs, modes = [(upper, lower)], []
    for new, old in pairs:  # The list grows as folders are found.
        is_folder = not old.is_symlink() and old.is_dir()
        if not os.path.lexists(new):
            if not is_folder:
                os.link(old, new, follow_symlinks=False)
                continue
            new.mkdir()
            shutil.copymode(old, new)
        elif new.is_symlink() or not new.is_dir() or _is_opaque(new):
            continue
        modes.append((new, new.stat().st_mode))
        new.chmod(0o700)  # Go makes the folders in its cache read-only.
        if not is_folder or _is_opaque(old):
            os.setxattr(new, _OPAQUE, b"y")
        pairs += [(new / name, old / name) for name in (os.listdir(old) if is_folder else ())]
    for folder, mode in reversed(modes):
        folder.chmod(stat.S_IMODE(mode))


def _is_opaque(folder: Path) -> bool:
    with suppress(OSError):
        return sys.platform == "linux" and os.getxattr(folder, _OPAQUE) == b"y"
    return False
