"""The real Codex TUI, in tmux on a private socket, with an app-server of its own."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from support import wait_for


class Tui:
    def __init__(self, socket, folder):
        self._socket, self._folder = socket, folder

    def tmux(self, *arguments):
        argv = ["tmux", "-u", "-S", self._socket, "-f", os.devnull, *arguments]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    def open(self, command="codex"):
        self.tmux("new-session", "-d", "-x", "200", "-y", "150", "-c", self._folder, f"{command}; echo CLOSED; cat")
        self.see("Ask Codex", " · ")

    def screen(self):
        lines = self.tmux("capture-pane", "-p", "-J", "-S", "-").splitlines()
        return "\n".join(filter(None, map(str.rstrip, lines)))

    def see(self, *texts):
        try:
            wait_for(lambda: time.sleep(0.05) or all(map(self.screen().__contains__, texts)))
        except AssertionError:
            raise AssertionError(f"{texts} never showed on:\n{self.screen()}") from None

    def press(self, key):
        self.tmux("send-keys", key)

    def paste(self, text):
        self.tmux("set-buffer", "--", text)
        self.tmux("paste-buffer", "-p", "-r")

    def send(self, text):
        self.paste(text)
        self.press("Enter")

    def leave_alone(self):
        """As if the last key were an hour old."""
        terminal = self.tmux("display-message", "-p", "#{pane_tty}").strip()
        os.utime(terminal, (time.time() - 3600, time.time()))


@contextmanager
def running(folder, home):
    """Default sandbox and approvals, except that /tmp is closed: the tests' HOME and repository are in it."""
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'[projects."{folder}"]\ntrust_level = "trusted"\n')
        config.write("[sandbox_workspace_write]\nexclude_slash_tmp = true\nexclude_tmpdir_env_var = true\n")
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    server = psutil.Popen(["codex", "app-server", "--listen", "unix://"], cwd="/", start_new_session=True, **quiet)
    link = home / ".codex/app-server-control/app-server-control.sock"
    with tempfile.TemporaryDirectory() as short:
        tui, started = Tui(Path(short, "tmux"), folder), [server]
        try:
            wait_for(link.exists)
            tui.open()
            yield tui
        finally:
            with suppress(subprocess.CalledProcessError):
                started.append(psutil.Process(int(tui.tmux("display-message", "-p", "#{pid}"))))
            socket = link.resolve()
            for process in [each for parent in started for each in (*parent.children(recursive=True), parent)]:
                with suppress(psutil.Error):
                    process.kill()
            server.wait()
            socket.unlink(missing_ok=True)
