"""The seeded workload that the benchmarks share.

A turn is a request of about 200 characters, a reply of 250 with one tool call, a result cut from the Python standard
library's source (log-normal, median 2,200) and a closing reply of 500. 40,000 messages hold about 40 MB of text.
"""

import hashlib
import json
import math
import os
import random
import re
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import lcm_tui
from lcm_tui.core.messages import Message
from lcm_tui.engine.replay import Replay
from lcm_tui.store.database import Store
from tests.support.sessions import call, human, reply, result, session_with

WINDOW = 200_000
_PACKAGE = Path(lcm_tui.__file__).parent


def scratch() -> Path:
    """Where built inputs are kept between runs: `BENCH_CACHE`, or a folder among the temporary files."""
    folder = Path(os.environ.get("BENCH_CACHE") or Path(tempfile.gettempdir()) / f"lcm-tui-bench-{os.getuid()}")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@cache
def _library() -> tuple[list[tuple[str, str]], str]:
    """The standard library's modules, and prose made of their comments."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    modules = [(path.name, text) for path in paths if len(text := path.read_text("utf-8")) > 20_000]
    return modules, " ".join(line for _, text in modules for line in re.findall(r"^ *# (\w.{30,})$", text, re.M))


def messages(count: int, seed: int = 0) -> Iterator[Message]:
    rng = random.Random(seed)
    modules, prose = _library()

    def cut(text: str, length: float) -> str:
        start = rng.randrange(max(1, len(text) - int(length)))
        return text[start : start + int(length)]

    for turn in range(count // 4):
        name, source = rng.choice(modules)
        yield human(f"Look at lib/{name}: {cut(prose, rng.uniform(130, 230))}")
        yield call(f"toolu_{turn:08}", text=cut(prose, rng.uniform(170, 270)), path=f"lib/{name}")
        yield result(f"toolu_{turn:08}", cut(source, rng.lognormvariate(math.log(2200), 0.82)))
        yield reply(cut(prose, rng.uniform(400, 600)))


def transcript(count: int) -> Path:
    """The workload as a file of plain messages, one on each line."""
    path = scratch() / f"workload-{count}.jsonl"
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            file.writelines(json.dumps({"role": m.role, "content": m.content}) + "\n" for m in messages(count))
        Path(file.name).replace(path)
    return path


def stored_session(count: int) -> tuple[Path, str]:
    """A store with the workload replayed under the defaults, and the replay's id. Copy it before writing to it.

    It is built again when the schema changes; delete `scratch()` to take in other changes.
    """
    schema = b"".join(script.read_bytes() for script in sorted(_PACKAGE.glob("store/migrations/*.sql")))
    path = scratch() / f"replayed-{count}-{hashlib.sha256(schema).hexdigest()[:8]}.db"
    id_file = path.with_suffix(".id")
    if not id_file.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            store = Store(Path(folder) / "lcm.db")
            replay = Replay.start(session_with(store, messages(count), "recorded").ledger, window=WINDOW)
            replay.run()
            store.close()
            store.path.replace(path)
        id_file.write_text(replay.session.id)
    return path, id_file.read_text()


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least CPU time of some runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
