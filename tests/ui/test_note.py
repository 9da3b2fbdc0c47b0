import time

from lcm_tui.engine.recorded import record_compaction
from lcm_tui.hooks import receipts
from lcm_tui.store import catalog
from lcm_tui.transcripts.importer import import_file
from tests.support.app import NARROW, using, viewing
from tests.support.hooks import claude_log
from tests.support.sessions import human, reply, session_with


async def test_a_pin_on_a_recorded_session_makes_no_fork_and_goes_into_the_copied_note(store):
    session = session_with(store, [human("Hello. The [b]port is 8123."), reply("OK."), human("Next.")], "recorded")
    record_compaction(session, 2, "Work.")
    async with viewing(session, NARROW) as person:
        await person.press("t")
        await person.type("port is")
        await person.press("enter")
        await person.until(lambda: person.screen.panes.trace.source)
        await person.press("p", "h")
        assert "[#1] The [b]port is 8123." in person.app.clipboard and "Next." not in person.app.clipboard
        assert "Copied." in person.sees() and "The [b]port" in person.sees()
        await person.press("2")
        assert "[#3] Next." in person.app.clipboard
        await person.press("3")
        assert person.app.clipboard == "- The [b]port is 8123.\n"
    assert len(catalog.sessions(store)) == 1


async def test_a_failure_of_the_hook_is_told_once_and_stays_with_its_session(store, tmp_path):
    log = claude_log(tmp_path / "log.jsonl", ["Hello."])
    ledger = catalog.find(store, import_file(store, log).session)
    receipts.record(store.path, receipts.Receipt(time.time(), "codex", str(log), error="The disk was full."))
    async with using(store, lambda navigator: navigator.open(ledger)) as person:
        await person.until(lambda: "The disk was full." in person.toasts)
        person.app.clear_notifications()
        await person.press("h")
        assert "The disk was full." in person.sees("#about")
    assert not receipts.untold(store.path)
