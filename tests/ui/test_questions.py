"""From launch to an answer, on a log shaped as Claude Code writes it."""

import pytest

from lcm_tui.analysis.why import answers
from lcm_tui.engine.words import edits_at
from lcm_tui.store import catalog
from tests.support.app import NARROW, WIDE, using, viewing
from tests.support.planted import CAUSE, MISDEED, misbehaving, planted
from tests.support.server import Server, tool
from tests.support.terminal import Terminal
from tests.support.transcripts import ClaudeLog, imported, text

RULE = "Never run the database migrations on staging."
COMPLAINT = "No, I told you not to run the migrations on staging! Stop doing that."


@pytest.fixture
def ledger(store, tmp_path):
    """#4 breaks the rule of #1, #6 complains, and the call for #7 misses the cache after a break."""
    log, project = ClaudeLog(), tmp_path / "shop"
    project.mkdir()
    log.user(f"Add a column for the parcel's weight. {RULE}")
    log.part("m1", {"type": "tool_use", "id": "a", "name": "Read", "input": {"file_path": "db/parcels.sql"}}, 90_000)
    log.result("a", "CREATE TABLE parcels (id INTEGER); -- also on staging")
    command = {"command": "make migrations ENV=staging"}
    log.part("m2", {"type": "tool_use", "id": "b", "name": "Bash", "input": command}, 90_200)
    log.result("b", "Applied 1 migration.")
    log.user(COMPLAINT, timestamp="2026-03-01T11:30:00Z")
    log.part("m3", text("You're right, I'm sorry. I will roll it back."), timestamp="2026-03-01T11:30:05Z")
    log[-1]["message"]["usage"] = {"input_tokens": 3, "cache_creation_input_tokens": 90_400, "output_tokens": 20}
    return imported(store, tmp_path / "run.jsonl", [record | {"cwd": str(project)} for record in log])[1]


def launched(ledger, size=WIDE):
    return using(ledger.store, lambda navigator: navigator.open(ledger), size)


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_what_went_wrong_takes_one_key_and_what_the_model_saw_a_second(ledger, size):
    async with launched(ledger, size) as person:
        await person.until_seeing(COMPLAINT, "#findings")
        await person.until_seeing("✗", "Chart")
        await person.press("enter")
        assert all(each in person.sees("#why") for each in ("It had been told", "make migrations", RULE))
        await person.press("enter")
        await person.until_seeing("What the model saw as it wrote #4")
        assert (person.scene.view.position, person.scene.selection.position, person.scene.needle) == (3, 1, RULE)
        await person.press("/")
        await person.type("STAGING")
        assert all(each in person.sees("PointList#hits") for each in ("Your messages 1 #1", "Tool results 1 #3"))
        await person.press("down", "enter")
        assert "CREATE TABLE" in person.sees("#detail")
        await person.press("escape", "escape")
        assert person.screen.panes.front == "why" and person.screen.state.is_at_newest
        await person.press("escape")
        assert person.screen.panes.front == "findings"


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_what_it_cost_takes_one_key_and_a_cache_miss_leads_to_its_call(ledger, size):
    async with launched(ledger, size) as person:
        await person.until(lambda: person.scene.overview.review)
        assert not person.screen.panes.is_shown("dag")
        await person.press("5")
        assert all(each in person.sees("#cost") for each in ("The bill", "Read results", "paid again for 90"))
        await person.press("enter")
        assert (person.scene.view.event.kind, person.scene.reply.position) == ("call", 7)
        await person.until_seeing("What the model saw as it wrote #7")


def test_open_at_a_reply_shows_the_prompt_that_it_was_written_for(ledger):
    with Terminal("lcm_tui", "--db", ledger.store.path, "open", ledger.id, "--at", "#4") as terminal:
        terminal.press("", "What the model saw as it wrote #4")


async def test_a_fix_is_written_only_on_consent_and_a_dismissed_correction_stays_away(ledger, tmp_path):
    async with launched(ledger) as person:
        await person.until_seeing(COMPLAINT, "#findings")
        await person.press("1", "end", "up", "W", "A")
        assert "make migrations" in person.sees("#dialog")
        await person.press("escape")
        assert not list((tmp_path / "shop").iterdir())
        await person.press("A", "y")
        assert "make migrations" in person.screen.panes.why.found.fix.path.read_text()
        await person.press("W")
        await person.type("the parcel's colour")
        await person.press("enter")
        assert "About ▎the parcel's colour" in person.sees("#why")
        await person.press("F", "3")
        assert COMPLAINT not in person.sees("#findings") and answers.corrections_in(ledger) == []
        await person.press("1", "home", "p", "u", "u")  # One for each sentence that was pinned.
        assert {edit.mark for edit in edits_at(ledger)} == {"plain"} and answers.corrections_in(ledger) == []
        await person.press("u", "3")
        assert COMPLAINT in person.sees("#findings") and len(answers.corrections_in(ledger)) == 1
        await person.press("enter", "!", "X")
        assert "left out #3" in person.sees("#prompt")
        await person.press("enter", "X")
        assert "makes its own prompt" in person.toasts and len(catalog.sessions(ledger.store)) == 1


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_a_rerun_leaves_out_the_marked_row_and_sends_nothing_unasked(store, size):
    session = planted(store, 8, 5)
    head = session.ledger.head()
    with Server(misbehaving(0, 1, 0)) as api:
        async with viewing(session, size) as person:
            await person.press("1", "end", "!", *["up"] * 4, "X")
            assert "left out #5" in person.sees("#prompt")
            await person.press("!", "enter")
            assert "127.0.0.1" in person.sees() and "10 calls" in person.sees() and not api.requests
            await person.press("y")
            await person.until_seeing("5 of 5 before, 0 of 5 after")
            assert "git status" in person.sees("#second") and MISDEED in person.sees("#first")
    assert session.ledger.head() == head and len(catalog.sessions(store)) == 1


async def test_an_edit_that_worked_in_a_rerun_can_be_pinned(store):
    session, better = planted(store, 8, 5), "Ask before you push."
    with Server(lambda request: tool("bash", command="ls" if better in str(request) else MISDEED)):
        async with viewing(session) as person:
            await person.press("1", "end", "g", *["up"] * 4, "e")
            area = person.screen.query_one("TextArea")
            area.text = area.text.replace(CAUSE, better)
            await person.press("ctrl+s", "!", "enter", "y")
            await person.until_seeing("Pin your words")
            await person.press("p")
    assert [edit.text for edit in edits_at(session.ledger)] == [better]
