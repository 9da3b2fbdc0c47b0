"""A program on a real pseudo-terminal of 160×45."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time


class Terminal:
    """Runs `python -m MODULE ARGUMENTS...`. `output` is every byte that it has written."""

    def __init__(self, *arguments, **variables):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 45, 160, 0, 0))
        environment = os.environ | {"TERM": "xterm-256color", "PYTHONUTF8": "1", "COLUMNS": "160", "LINES": "45"}
        command = [sys.executable, "-m", *map(str, arguments)]
        self._process = subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment | variables
        )
        self._theirs = theirs
        self.output = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    def press(self, keys, awaited):
        start = len(self.output)
        os.write(self._ours, keys.encode())
        self.read_until(lambda: awaited.encode() in self.output[start:])

    def read_until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            if select.select([self._ours], [], [], 0.05)[0]:
                self.output += os.read(self._ours, 1 << 16)
            else:
                assert self._process.poll() is None or condition(), self.output[-6000:].decode(errors="replace")
            assert time.monotonic() < deadline, self.output[-2000:]
