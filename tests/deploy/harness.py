"""Running tools, and servers that end with the test."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def tool_folder(name):
    command = [sys.executable, ROOT / "tests/support/tools.py", name]
    return Path(subprocess.check_output(command, text=True).strip())


class Shell:
    def __init__(self, env):
        self.env = env

    def run(self, *command, cwd=ROOT, code=0, **env):
        words = [str(word) for word in command]
        done = subprocess.run(words, cwd=cwd, env=self.env | env, capture_output=True, text=True)
        assert done.returncode == code, f"{words}\n{done.stdout}\n{done.stderr}"
        return done.stdout if code == 0 else done.stdout + done.stderr


@contextlib.contextmanager
def background(command, env, **streams):
    """In a process group of its own, so that its children end with it."""
    words = [str(word) for word in command]
    process = subprocess.Popen(
        words, cwd=ROOT, env=env, text=True, start_new_session=True, **streams
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)


def wait_for_port(port, host="127.0.0.1"):
    wait_until(lambda: is_listening(port, host), f"port {port}")
