"""Findings, the chart, zoom, and the figures that explain themselves."""

import json

import pytest

from lcm_tui.analysis import prices
from lcm_tui.analysis.findings.review import review
from lcm_tui.core.messages import Message
from lcm_tui.present.report.sharing import save_session
from lcm_tui.ui.process import in_process
from lcm_tui.ui.widgets.chart import Scale, column
from tests.support.app import NARROW, viewing
from tests.support.costs import Work
from tests.support.sessions import human, reply, session_with
from tests.support.story import RULE, recorded_story
from tests.support.transcripts import imported


async def test_a_transcript_opens_on_its_findings_and_one_key_shows_evidence_and_remedy(store):
    session = recorded_story(store)
    async with viewing(session, NARROW) as person:
        await person.until_seeing("15 calls", "#findings")
        overview = person.scene.overview
        assert all(line.title in person.sees("#findings") for line in overview.headlines)
        rank, lost = next((rank, line) for rank, line in enumerate(overview.headlines) if line.kind == "lost_words")
        await person.press(*["down"] * rank, "enter")
        assert "`" in lost.remedy and lost.remedy.replace("`", "") in person.sees("#findings")
        await person.press("g")
        assert (person.scene.view.step, person.scene.selection.position) == (overview.steps[0], 1)
        assert person.scene.needle == RULE


async def test_the_chart_says_what_is_under_the_pointer_and_can_show_cost(store):
    session = recorded_story(store)
    async with viewing(session) as person:
        await person.until_seeing("cache miss", "Chart")
        await person.click_on("▲─", "Chart", hover=True)
        assert "▲ compacted" in person.sees("Chart") and person.screen.state.is_at_newest
        await person.click_on("◇─", "Chart")
        assert "paid again" in person.sees("Chart") and person.scene.view.event.kind == "call"
        await person.press("$")
        [call] = [call for call in person.scene.overview.review.calls if call.step == person.scene.view.step]
        assert f"this call cost ${call.cost:.3f}" in person.sees("Chart")


async def test_any_pane_and_the_chart_zoom_and_come_back(store):
    async with viewing(recorded_story(store)) as person:
        for keys, selector in [(["2"], "#dag"), (["J"], "#request"), (["tab"], "Chart")]:
            await person.press(*keys)
            before = person.screen.query_one(selector).size
            await person.press("Z")
            await person.until_still()
            zoomed = person.screen.query_one(selector).size
            assert zoomed.width >= 156 and zoomed.height >= 36
            await person.press("escape")
            await person.until(lambda: person.screen.query_one(selector).size == before)  # noqa: B023


async def test_an_image_is_shown_as_its_type_and_size_and_copied_whole(store):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 10_000}}
    async with viewing(session_with(store, [Message.of("user", [image]), reply("A cat.")])) as person:
        await person.press("J", "y")
        assert '"(image/png, 30kB)"' in person.sees("#request") and "QUJD" not in person.sees()
        assert json.loads(person.app.clipboard)["messages"][0]["content"][0]["source"] == image["source"]


async def test_the_gauge_says_why_a_compaction_is_put_off(store):
    async with viewing(session_with(store, [human("word " * 4500)], window=8000)) as person:
        assert "put off: too little to fold" in person.sees("BudgetBar")


def test_a_cell_of_a_stack_is_split_between_two_colours():
    assert column([("a", 3), ("b", 9)], top=24, rows=3) == [None, ("▄", "b"), ("▃", "a on b")]


@pytest.mark.parametrize(("length", "columns"), [(1, 40), (7, 40), (40, 40), (41, 40), (997, 73)])
def test_each_column_shows_one_of_its_own_steps_and_the_peak_before_a_compaction(length, columns):
    scale, compaction = Scale(length, columns), max(2, length // 2)
    samples = scale.samples(length, [compaction])
    assert len(samples) == columns and compaction - 1 in samples
    assert all(x in scale.columns_of(step) for x, step in enumerate(samples))


async def test_the_open_finding_keeps_the_cursor_when_the_terminal_shrinks(store):
    async with viewing(recorded_story(store)) as person:
        await person.until_seeing("15 calls", "#findings")
        await person.press("down", "enter")
        await person.pilot.resize_terminal(*NARROW)
        await person.until_still()
        assert person.scene.overview.headlines[1].remedy.replace("`", "") in person.sees("#findings")
        await person.press("enter")
        assert "▾" not in person.sees("#findings")


async def test_a_brief_message_shows_what_was_found_in_it_and_no_marks_of_markdown(store):
    said = [
        human("Keep **a, **b. " + "Some words first. " * 40 + RULE),
        reply("## Done\n\n**Both** tests of `tax.py` pass."),
    ]
    async with viewing(session_with(store, said, "recorded"), NARROW) as person:
        await person.press("1")
        assert "Done Both tests of tax.py pass." in person.sees("#chat") and "Never edit" not in person.sees("#chat")
        assert "Keep **a, **b." in person.sees("#chat")
        person.screen.state.change(needle=RULE)
        await person.until_seeing("Never edit", "#chat")


async def test_a_long_session_is_reviewed_in_another_process_with_the_same_result(store, monkeypatch):
    monkeypatch.setattr("lcm_tui.ui.control.watcher._LEAST_FOR_A_PROCESS", 1)
    session = recorded_story(store)
    async with viewing(session) as person:
        await person.until(lambda: person.scene.overview.review)
        assert person.scene.overview.review.findings == review(session.ledger).findings != []


def test_another_process_uses_the_persons_own_prices(store, tmp_path, monkeypatch):
    work = Work(model="my-own-model")
    work.turn("Go on.")
    _, ledger = imported(store, work.save(tmp_path / "log.jsonl"))
    monkeypatch.setattr(prices, "_overrides", {})
    prices.set_overrides({"my-own-model": {"input": 1, "output": 2}})
    assert in_process(review, ledger, lambda *_: None).total.dollars == review(ledger).total.dollars > 0


async def test_a_summary_has_one_size_in_every_pane_and_on_the_page(store, tmp_path):
    session = recorded_story(store)
    async with viewing(session) as person:
        [summary] = person.scene.view.summaries
        size = person.scene.view.totals["summary"]
        await person.press("2", "up")
        assert size != summary.tokens and f"summaries {size} " in person.sees("BudgetBar")
        assert f" {size} tokens" in person.sees("#dag") and f" {size} tokens" in person.sees("#detail")
    save_session(session.ledger, page := tmp_path / "page.html", is_page=True, has_text=False, is_masked=True)
    assert f" → {size}<" in page.read_text("utf-8")
