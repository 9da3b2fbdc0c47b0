"""Runs the real Claude Code and Codex against a mock, with the harness in the shared folder.

It needs npm, `unshare` and iproute2. Clients are installed into a temporary folder, or into $LCM_CLIENTS to keep them.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.sessions import SHARED

FOLDER = SHARED / "clients"
_PACKAGES = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex"}
_PROGRAMS = {"claude": "@anthropic-ai/claude-code-linux-x64/claude", "codex": ".bin/codex"}


@dataclass(frozen=True)
class Run:
    folder: Path
    output: str

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def requests(self) -> list[dict]:
        """What the mock received for a model: `body`, `headers`, `usage`, and `kind` (main, sub, compact or side)."""
        captured = (json.loads(path.read_bytes()) for path in sorted(self.folder.glob("cap/*.json")))
        return [request for request in captured if request["kind"] != "other"]

    @property
    def logs(self) -> list[Path]:
        """The session files that the client wrote, oldest first for Codex, without Claude Code's sub-agents'."""
        return sorted([*self.home.glob(".claude/projects/*/*.jsonl"), *self.home.glob(".codex/sessions/*/*/*/*.jsonl")])


@dataclass(frozen=True)
class Clients:
    work: Path

    def version(self, client: str) -> str:
        program = (self.work / "bin" / client).readlink()
        modules = next(folder for folder in program.parents if folder.name == "node_modules")
        package = modules / _PACKAGES[client] / "package.json"
        return json.loads(package.read_bytes())["version"]

    @property
    def label(self) -> str:
        return f"Claude Code {self.version('claude')}, Codex {self.version('codex')}"

    @contextmanager
    def run(self, script: str | dict, commands: str, seconds: int = 90) -> Iterator[Run]:
        """`script` is the mock's, or the name of one of the harness's. `commands` are bash; $LCM is this lcm-tui."""
        name = f"bench-{secrets.token_hex(3)}"
        program = Path(sys.executable).with_name("lcm-tui")
        environment = {"PATH": os.environ["PATH"], "WORK": str(self.work), "LCM": str(program), "LIMIT": str(seconds)}
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(script, file)
            file.flush()
            path = FOLDER / "scripts" / f"{script}.json" if isinstance(script, str) else file.name
            command = ["bash", FOLDER / "run.sh", name, path, commands]
            done = subprocess.run(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        try:
            yield Run(self.work / "runs" / name, done.stdout)
        finally:
            shutil.rmtree(self.work / "runs" / name, ignore_errors=True)


def installations(quick: bool) -> Iterator[Clients]:
    """The versions that the harness describes and then, unless `quick`, the newest if they are others."""
    missing = [tool for tool in ("npm", "unshare", "ip") if not shutil.which(tool)]
    if missing := missing + [str(FOLDER)] * (not FOLDER.is_dir()):
        print(f"Skipped, for lack of {', '.join(missing)}.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        known = Clients(Path(os.environ.get("LCM_CLIENTS") or scratch).resolve())
        environment = os.environ | {"WORK": str(known.work)}
        subprocess.run(["bash", FOLDER / "install.sh", *_PACKAGES], env=environment, check=True)
        print(f"{known.label}:")
        yield known
        if quick:
            return
        newest = {client: _npm("view", package, "version") for client, package in _PACKAGES.items()}
        if all(known.version(client) == version for client, version in newest.items()):
            print("Those are the newest versions.")
            return
        latest = _install(Path(scratch, "newest"), newest)
        print(f"{latest.label} (the newest):")
        yield latest


def _install(work: Path, versions: dict[str, str]) -> Clients:
    (work / "bin").mkdir(parents=True)
    for client, version in versions.items():
        prefix = work / "pkg" / client
        _npm("install", "--silent", "--prefix", str(prefix), "--ignore-scripts", f"{_PACKAGES[client]}@{version}")
        (work / "bin" / client).symlink_to(prefix / "node_modules" / _PROGRAMS[client])
    return Clients(work)


def _npm(*arguments: str) -> str:
    return subprocess.run(["npm", *arguments], check=True, text=True, stdout=subprocess.PIPE).stdout.strip()
