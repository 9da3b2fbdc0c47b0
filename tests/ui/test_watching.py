import asyncio
import os
import time

import pytest

from lcm_tui.engine.breakpoints import Breakpoints
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.store.processes import announce
from lcm_tui.transcripts.importer import Follower
from tests.support.app import using, viewing
from tests.support.commands import serving
from tests.support.sessions import human, session_with, turns
from tests.support.story import RULE
from tests.support.terminal import Terminal
from tests.support.transcripts import ClaudeLog, imported, lines, text


async def test_eight_clients_write_while_the_app_watches(store):
    def write(session, seed):
        for message in turns(8, seed):
            body = {"role": message.role, "content": message.content}
            client.post(f"/sessions/{session}/messages", json=body).raise_for_status()

    with serving(store) as client:
        sessions = [client.post("/sessions", json={"window": 4000}).json()["session"] for _ in range(8)]
        async with using(store, lambda navigator: navigator.open(catalog.find(store, sessions[0]))) as person:
            await asyncio.gather(*(asyncio.to_thread(write, session, seed) for seed, session in enumerate(sessions)))
            await person.until_seeing("Fixed handler_7", "#chat")
            assert "in the prompt ━" in person.sees("#dag") and not person.toasts
    for seed, session in enumerate(sessions):
        assert [original.message for original in catalog.find(store, session).originals()] == list(turns(8, seed))
    assert verify(store) == []


def test_a_store_that_turns_out_damaged_closes_the_app_with_one_line(store):
    session = session_with(store, [human("Hello")])
    store.execute("UPDATE messages SET shape = x'00ff'")
    with Terminal("lcm_tui", "--db", store.path, "open", session.id) as terminal:
        terminal.press("", "is damaged")
    assert b"Traceback" not in terminal.output


async def test_a_file_that_grows_is_followed_unasked_and_its_compaction_is_announced(store, tmp_path):
    log, path = ClaudeLog(), tmp_path / "run.jsonl"
    log.user(f"Fix the checkout. {RULE}")
    log.part("m1", text("Looking."))
    _, ledger = imported(store, path, log)
    async with using(store, lambda navigator: navigator.open(ledger)) as person:
        await person.until(lambda: person.scene.overview.review)
        assert "following" not in person.sees("#status")
        log.user("Go on")
        log.part("m2", text("Nearly there."), prompt=165_000)
        path.write_bytes(lines(log))
        os.utime(path, (time.time() + 1,) * 2)
        await person.until(lambda: "The agent will compact soon" in person.toasts)
        assert "following" in person.sees("#status") and "Nearly there." in person.sees("#chat")
        log.add("system", None, subtype="compact_boundary", logicalParentUuid=log[-1]["uuid"], compactMetadata={})
        log.user("The checkout is being fixed.", isCompactSummary=True)
        log.part("m3", text("Carrying on."))
        with path.open("ab") as file:
            file.write(lines(log[-3:]))
        await person.until(lambda: f"Possibly lost: “{RULE}”" in person.toasts)
        await person.until_seeing("Possibly lost: “Never edit", "#chat")
        assert "▲ compacted" in person.sees("#chat")
        path.unlink()
        await person.until(lambda: "Following has stopped" in person.toasts)
        assert "not following: There is no file" in person.sees("#status")


async def test_a_follower_that_crashes_says_so(store, tmp_path, monkeypatch):
    monkeypatch.setattr(Follower, "poll", lambda _: 1 / 0)
    _, ledger = imported(store, path := tmp_path / "run.jsonl", [{"role": "user", "content": "Hello"}])
    async with using(store, lambda navigator: navigator.follow(ledger, path)) as person:
        await person.until_seeing("not following: Unexpected ZeroDivisionError", "#status")


async def test_a_wrapped_agent_is_followed_and_steered_in_place(store):
    session = session_with(store, turns(6), "managed", window=16_000)
    disconnect = announce(session.ledger)
    async with viewing(session) as person:
        await person.until_seeing("following", "#status")
        await person.press("c")
        assert person.screen.state.ledger.id == session.id and session.view().summaries
        session.record("error", message="The store was locked, so this call went on unchanged.")
        await person.until(lambda: "went on unchanged" in person.toasts)
        disconnect()
        await person.until_seeing("the agent is not connected", "#status")


@pytest.mark.parametrize("keys", [[], ["left"], ["question_mark"]], ids=["at the end", "scrolled back", "in a dialog"])
async def test_breakpoints_follow_a_wrapped_agent_into_its_branches(store, keys):
    session = session_with(store, turns(2), "managed", window=16_000)
    ledger, disconnect = session.ledger, announce(session.ledger)
    async with viewing(session) as person:
        await person.until_seeing("following", "#status")
        person.screen.state.playback.breakpoints.before_call = True
        person.screen.state.playback.breakpoints.share()
        first = person.screen
        await person.press(*keys)
        assert bool(keys) != (first.state.is_at_newest and first.is_active)
        dialog = None if first.is_active else person.screen
        for _ in range(2):
            left, leave = ledger, disconnect
            ledger = catalog.branch(left, 2, catalog.new_info("", session.layout.session_kind, relation="branch"))
            disconnect = announce(ledger)
            leave()
            await person.until(lambda branch=ledger: Breakpoints(branch).armed)
            assert not Breakpoints(left).armed
            if not dialog:
                await person.until(lambda: "following" in person.sees("#status"))
        if dialog:
            assert person.screen is dialog
            await person.press("escape")
            await person.until(lambda: person.screen not in (dialog, first))
        assert person.screen.state.ledger.id == ledger.id and person.screen.state.playback.breakpoints.before_call
        disconnect()
    assert not Breakpoints(ledger).armed


async def test_a_full_session_warns_when_its_agent_writes_and_not_when_the_person_pins(store, tmp_path):
    log, path = ClaudeLog(), tmp_path / "run.jsonl"
    log.user(RULE)
    log.part("m1", text("Looking."), prompt=150_000)
    _, ledger = imported(store, path, log)
    async with using(store, lambda navigator: navigator.open(ledger)) as person:
        assert "may compact soon" in person.sees("BudgetBar")
        await person.press("1", "home", "p")
        await person.until_still()
        assert "Pinned" in person.toasts and "will compact soon" not in person.toasts
