"""The engine and the store on the shared workload, in a window of 200,000 tokens. All times are CPU times.

- Ingest: each message is appended in a transaction of its own, and compaction is settled before each reply. The
  summarizer returns 2,400 fixed characters at once, and the name index is off. openlcm 0.1.4 gets the same messages
  and summarizer through `should_compress_preflight`, which stores them, and `compress`; it is installed without its
  dependencies into the scratch folder. The two take turns of 500 messages, so that a busy machine slows both alike.
  Our word index is filled at the first ranked search, so ingest is given without and with that; openlcm fills its own
  as it goes. The floor is one bulk load of the same text into SQLite, without and with a word index.
- Replay: the whole `lcm-tui replay FILE --json` process, import included, with the defaults.
- Append, assemble and seek: on the stored replay, the median of many. A request's size swings between compactions,
  so assembly and seeking are timed at the same number of seeded steps in the second half of each session. Seeking
  is timed with cold caches and from five steps before, since a mix would only show that the smaller session hits more.
- Search: all positions that match, against `instr()` over the bare table, the least of seven runs each, in turns.
- Size: the store that the replay process left, with the import, its original file and the replay, over the UTF-8 size
  of the messages' text; then again with a complete word index.
"""

import asyncio
import json
import logging
import random
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from lcm_tui.core.messages import Message
from lcm_tui.core.settings import Settings
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.search import finding
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.protocol import Written
from lcm_tui.engine.verify import verify
from lcm_tui.store import search
from lcm_tui.store.database import Store
from tests.bench import workload
from tests.bench.workload import WINDOW, cpu_seconds

SUMMARY = ("The agent read the module and reported what it found there. " * 40)[:2400]
SEARCHES = [("text", "self", 2), ("text", "a-b", 2), ("regex", r"def \w+_error\(", 3), ("regex", r"(a+)+$", 3)]


class InstantSummarizer:
    model = ""

    def write(self, brief):
        return Written(SUMMARY, "model")


def run(quick: bool) -> None:
    timings = []
    for count in (1_000, 4_000) if quick else (4_000, 40_000):
        with tempfile.TemporaryDirectory() as folder:
            timings.append((count, _measure(count, Path(folder))))
    (few, small), (many, large) = timings
    print(f"{many:,} against {few:,} messages (target: at most 1.5× each)")
    for name, seconds in large.items():
        print(f"  {name:<22}{seconds * 1e3:7.2f} ms against {small[name] * 1e3:.2f} ms: {seconds / small[name]:.2f}×")


def _measure(count, folder):
    messages = list(workload.messages(count))
    texts = [message.text for message in messages]
    size = sum(len(text.encode()) for text in texts)
    print(f"{count:,} messages, {size / 1e6:.1f} MB of text")
    bare = cpu_seconds(lambda: _bulk_load(folder / "bare.db", texts, indexed=False))
    indexed = cpu_seconds(lambda: _bulk_load(folder / "indexed.db", texts, indexed=True))
    ours, wordless, batched, index, rival = _ingest_seconds(folder, messages)
    print(
        f"  ingest and compact    {ours:7.2f} s: {ours / bare:.1f}× a bare load, {ours / indexed:.1f}× an indexed one"
    )
    if rival:
        print(f"  openlcm               {rival:7.2f} s: ours is {rival / ours:.2f}× as fast (target: at least 4×)")
        print(f"  with the word index   {ours + index:7.2f} s: {rival / (ours + index):.2f}× as fast as openlcm")
        print(f"  without kept words    {wordless:7.2f} s: {rival / wordless:.2f}× as fast as openlcm")
        print(f"  500 to a commit       {batched:7.2f} s: {rival / batched:.2f}× as fast as openlcm")
    seconds, id = _replay_process(folder / "lcm.db", workload.transcript(count))
    against = f": {rival / seconds:.2f}× as fast as openlcm (target: at least 3×)" if rival else ""
    print(f"  replay --json         {seconds:7.2f} s{against}")
    with closing(Store(folder / "lcm.db")) as store, closing(sqlite3.connect(folder / "bare.db")) as floor:
        session = Session.open(store, id)
        pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        print(f"  store ÷ text          {store.value(pages) / size:7.3f} (target: at most 1.5)")
        search.catch_up(store)
        print(f"  with the word index   {store.value(pages) / size:7.3f}")
        _print_searches(session, floor)
        print(f"  verify                {cpu_seconds(lambda: verify(store)):7.2f} s")
        fork = steering.fork(session.ledger)
        print(f"  messages stored       {store.value('SELECT count(*) FROM messages'):7,} after a replay and a fork")
        return _operations(session, fork)


def _ingest_seconds(folder, messages):
    """Ours with a commit for each message, the same without kept words, with a commit for each 500, our word index,
    and openlcm's."""
    seconds, rival, openlcm = [0, 0, 0], 0, _openlcm(folder / "openlcm.db")
    with ExitStack() as stack:
        stores = [stack.enter_context(closing(Store(folder / f"ingest-{number}.db"))) for number in range(3)]
        drivers = [
            Driver(Session.create(store, Settings(window=WINDOW, names=False, words=words)), InstantSummarizer())
            for store, words in zip(stores, (True, False, True), strict=True)
        ]
        for start in range(0, len(messages), 500):
            part = messages[start : start + 500]
            for number, ingest in enumerate((_ingest, _ingest, _ingest_at_once)):
                fresh = [Message(one.role, one.content, one.origin) for one in part]  # A message keeps its estimate.
                seconds[number] += cpu_seconds(partial(ingest, drivers[number], fresh))
            if openlcm:
                rival += cpu_seconds(partial(asyncio.run, openlcm([_openai_style(message) for message in part])))
        return *seconds, cpu_seconds(partial(search.catch_up, stores[0])), rival


def _ingest(driver, messages):
    for message in messages:
        if message.role == "assistant":
            driver.settle()
        driver.session.append(message)


def _ingest_at_once(driver, messages):
    with driver.ledger.store.transaction():
        _ingest(driver, messages)


def _bulk_load(path, texts, indexed):
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE bare (text TEXT)")
        db.executemany("INSERT INTO bare VALUES (?)", ([text] for text in texts))
        if indexed:
            db.execute("CREATE VIRTUAL TABLE words USING fts5 (text, content = bare)")
            db.execute("INSERT INTO words (words) VALUES ('rebuild')")
        db.commit()


def _replay_process(path, transcript):
    command = [sys.executable, "-m", "lcm_tui", "--db", path, "replay", transcript, "--json"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, json.loads(output)["session"]


def _print_searches(session, floor):
    def scan(text):
        return floor.execute("SELECT rowid FROM bare WHERE instr(text, ?)", [text]).fetchall()

    for mode, pattern, target in SEARCHES:
        jobs = partial(finding.find, session.ledger, pattern, mode), partial(scan, pattern if mode == "text" else "a-b")
        ours, bare = map(min, zip(*[list(map(cpu_seconds, jobs)) for _ in range(7)], strict=True))
        print(
            f"  {mode + ' ' + pattern:<22}{ours * 1e3:7.1f} ms: {ours / bare:.2f}× instr() (target: at most {target}×)"
        )


def _operations(session, fork):
    steps = session.ledger.head().step
    chosen = random.Random(0).choices(range(steps // 2, steps), k=200)
    views = [session.view(step) for step in chosen]
    work = {
        "append": [lambda m=message: fork.append(m) for message in workload.messages(400, seed=1)],
        "assemble": [lambda v=view: build_request(v) for view in views],
        "seek, nothing cached": [
            lambda s=step: Session.open(session.store, session.id).view(s).rows for step in chosen
        ],
        "seek, from nearby": (session.view(step - 5) and (lambda s=step: session.view(s).rows) for step in chosen),
    }
    return {name: statistics.median(map(cpu_seconds, jobs)) for name, jobs in work.items()}


def _openlcm(path):
    """A coroutine function that feeds it the next messages, or None."""
    target = workload.scratch() / "openlcm"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, "openlcm==0.1.4"]
    if not target.exists() and subprocess.run(install).returncode:
        print("  openlcm could not be installed, so it is left out")
        return None
    sys.path.append(str(target))
    sys.modules["tiktoken"] = sys.modules["litellm"] = None  # It would download their data.
    from openlcm import LCMConfig, LCMEngine, SummaryBackend

    class Instant(SummaryBackend):
        async def summarize(self, prompt, max_tokens, model="", timeout=None):
            return SUMMARY

    logging.getLogger("openlcm").setLevel(logging.ERROR)
    engine, active = LCMEngine(backend=Instant(), config=LCMConfig(), db_path=path), []
    engine.bind_session("s", context_length=WINDOW)

    async def feed(chat):
        for message in chat:
            active.append(message)
            if engine.should_compress_preflight(active):
                active[:] = await engine.compress(active)

    return feed


def _openai_style(message):
    if results := message.blocks("tool_result"):
        return {"role": "tool", "tool_call_id": results[0]["tool_use_id"], "content": results[0]["content"]}
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["input"])},
        }
        for call in message.blocks("tool_use")
    ]
    return {"role": message.role, "content": message.prose} | ({"tool_calls": calls} if calls else {})
