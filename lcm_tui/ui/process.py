"""Long work in a process of its own, which in a thread would share the interpreter with every key.

That process imports this module, so it imports no Textual.
"""

import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, TypeVar, cast

from lcm_tui.analysis import prices
from lcm_tui.core.errors import NO_MEMORY, LcmError
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import one_line
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")


def explained(error: BaseException) -> str:
    """In one line, and without the value of any variable, which could be a key."""
    if isinstance(error, LcmError):
        return str(error)
    if isinstance(error, MemoryError):
        return NO_MEMORY
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "lcm_tui" in PurePath(frame.filename).parts]
    where = "".join(f" in {PurePath(frame.filename).name}:{frame.lineno}" for frame in (ours or frames)[-1:])
    return f"Unexpected {type(error).__name__}{where}: {one_line(str(error), 120)}".removesuffix(": ")


def in_process(work: Callable[[Ledger, Progress], T], ledger: Ledger, progress: Progress) -> T:
    """`work` and its result must be picklable."""
    context = get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    arguments = (theirs, work, ledger.store.path, ledger.id, prices.overrides())
    process = context.Process(target=_report_to, args=arguments, daemon=True)
    process.start()
    theirs.close()
    try:
        while (said := ours.recv())[0] == "progress":
            progress(*said[1:])
    except EOFError:
        raise LcmError("A process that shared the work died, perhaps for lack of memory.") from None
    finally:
        process.kill()
        ours.close()
    if said[0] == "failed":
        raise LcmError(said[1])
    return cast(T, said[1])


def _report_to(
    pipe: "Connection",
    work: Callable[[Ledger, Progress], object],
    store: Path,
    session: str,
    own_prices: dict[str, dict[str, float]],
) -> None:
    prices.set_overrides(own_prices)
    with suppress(BrokenPipeError):  # The app has gone.
        try:
            ledger = catalog.find(Store(store, create=False), session)
            pipe.send(("done", work(ledger, lambda count, total: pipe.send(("progress", count, total)))))
        except Exception as error:
            pipe.send(("failed", explained(error)))
