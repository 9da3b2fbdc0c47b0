import asyncio
import json
import threading

import pytest

from lcm_tui.agent import maps as running
from lcm_tui.agent.spending import CapReached
from lcm_tui.analysis.activity import maps_at
from lcm_tui.core.tokens import text_tokens
from lcm_tui.store import catalog, maps
from lcm_tui.store.database import Store
from tests.support.agents import cancel, until
from tests.support.maps import BUSY, MAP, crash_trial, output_of, right_answer, ticket_in, write_tickets
from tests.support.server import Answer, Failure, Server, tool


def mapping(answer=right_answer, operator="llm_map", **changes):
    """The main agent makes one map, and says what it was told."""

    def script(request):
        if "agentic_map" not in request.tool_names:
            return answer(request)
        return request.results[-1] if request.results else tool(operator, **MAP | changes)

    return script


def item_calls(server):
    return [request for request in server.requests if "agentic_map" not in request.tool_names]


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(running, "RETRY_SECONDS", 0)


def test_a_million_tokens_add_up_exactly_despite_invalid_outputs_rate_limits_and_a_kill(tmp_path):
    model = crash_trial(tmp_path, seed=2, count=80, words=10_000)
    assert text_tokens((tmp_path / "project" / "in.jsonl").read_text()) > 1_000_000
    assert max(model.main_tokens) < 20_000
    assert len(model.invalid) == 8 and all(model.asked[ticket] >= 2 for ticket in model.invalid)


async def test_bad_lines_and_failed_items_are_reported_in_place(make_agent, folder):
    refunds = write_tickets(folder, 5)
    lines = (folder / "in.jsonl").read_text().splitlines()
    (folder / "in.jsonl").write_text("\n".join([lines[0], "", "{broken", *lines[1:]]))
    answers = {1: '{"refund": "lots"}', 2: Failure(500), 3: Answer('{"refund": 1}', "max_tokens")}
    with Server(mapping(lambda request: answers.get(ticket_in(request)) or right_answer(request))) as server:
        agent = make_agent(yes=True)
        report = await agent.turn("Go.")
    output = output_of(folder)
    assert [(line["index"], line["ok"]) for line in output] == list(enumerate([True, False, False, False, False, True]))
    assert output[5] == {"index": 5, "ok": True, "output": {"refund": refunds[4]}}
    for line, cause in zip(output[1:], ["Line 3 is not JSON", "$.refund", "500", "max_tokens"], strict=False):
        assert set(line) == {"index", "ok", "error"} and cause in line["error"] and cause in report
    tries = [request for request in item_calls(server) if ticket_in(request) == 1]
    assert len(tries) == 3 and "'lots' is not of type 'integer'" in tries[1].last_text
    assert not server.refusals and not any(request.tool_names for request in item_calls(server))
    [progress] = maps_at(agent.session.ledger)
    assert (progress.status, progress.total, progress.done, progress.failed) == ("finished", 6, 2, 4)
    assert report.startswith(f"{progress.id}: 2 of 6 items ok, 4 failed")
    assert progress.calls == 8 and 0 < progress.usage.prompt < agent.spend.tokens and progress.cost > 0


async def test_a_repeated_call_redoes_only_what_changed(make_agent, folder):
    write_tickets(folder, 6)
    agent = make_agent(yes=True)
    with Server(mapping()) as server:

        async def tickets_asked(**changes):
            server.script, server.requests = mapping(**changes), []
            await agent.turn("Go.")
            return sorted(map(ticket_in, item_calls(server)))

        assert await tickets_asked() == [0, 1, 2, 3, 4, 5]
        kept = output_of(folder)[2:]
        assert await tickets_asked() == []
        lines = (folder / "in.jsonl").read_text().splitlines()
        (folder / "in.jsonl").write_text("\n".join(['{"ticket": 9, "text": "refund=77"}', *lines[2:]]))
        assert await tickets_asked() == [9]
        assert [line["output"] for line in output_of(folder)] == [{"refund": 77}, *(line["output"] for line in kept)]
        assert await tickets_asked(prompt="Another prompt.") == [2, 3, 4, 5, 9]
        assert await tickets_asked(output_schema={"type": "object"}) == [2, 3, 4, 5, 9]


async def test_progress_is_live_and_a_cancelled_map_resumes_in_a_new_session(make_agent, folder):
    write_tickets(folder, 30)
    release = threading.Event()

    def stalling(request):
        if ticket_in(request) >= 10:
            release.wait()
        return right_answer(request)

    with Server(mapping(stalling)) as server:
        agent = make_agent(yes=True)
        turn = asyncio.create_task(agent.turn("Go."))
        await until(lambda: len(item_calls(server)) == 10 + 16)
        assert [(progress.status, progress.done) for progress in maps_at(agent.session.ledger)] == [("running", 10)]
        await cancel(turn)
        release.set()
        assert maps_at(agent.session.ledger)[0].status == "stopped" and not (folder / "out.jsonl").exists()
        assert "30 of 30 items ok (10 from an earlier run)" in await make_agent(yes=True).turn("Go.")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"output_path": "../out.jsonl"}, "outside"),
        ({"output_path": "link/out.jsonl"}, "outside"),
        ({"input_path": "../in.jsonl"}, "outside"),
        ({"output_path": "in.jsonl"}, "overwrite the input"),
        ({"input_path": "missing.jsonl"}, "no file missing.jsonl"),
        ({"output_schema": {"type": "thing"}}, "not a JSON Schema"),
        ({}, "needs approval"),
    ],
)
async def test_a_refused_map_calls_no_model_and_writes_nothing(make_agent, folder, changes, cause):
    write_tickets(folder, 2)
    write_tickets(folder.parent, 2)
    (folder / "link").symlink_to(folder.parent)
    before = (folder / "in.jsonl").read_bytes()
    with Server(mapping(**changes)) as server:
        assert cause in await make_agent(yes=bool(changes)).turn("Go.")
    assert not item_calls(server) and not list(folder.parent.rglob("out.jsonl"))
    assert (folder / "in.jsonl").read_bytes() == before


async def test_a_large_map_asks_with_an_estimate_even_when_small_ones_are_allowed(make_agent, folder):
    asked = []

    async def approve(approval):
        asked.append(approval)
        return "session" if len(asked) == 1 else "no"

    agent = make_agent(approve=approve)
    with Server(mapping()) as server:
        for count in (1, 2, 500):
            write_tickets(folder, count)
            report = await agent.turn("Go.")
    assert len(asked) == 2 and "refused" in report and len(item_calls(server)) == 2
    assert "Estimate: 498 calls" in asked[1].detail and "Overwrites out.jsonl" in asked[1].detail


async def test_a_map_stops_at_the_cap_on_tokens(make_agent, folder):
    write_tickets(folder, 100, words=300)
    with Server(mapping()), pytest.raises(CapReached):
        await (agent := make_agent(yes=True, max_tokens_spent=20_000)).turn("Go.")
    [progress] = maps_at(agent.session.ledger)
    assert progress.status == "stopped" and 0 < progress.done < 40 and progress.failed == 0
    assert agent.spend.tokens < 20_000 * 1.25


@pytest.mark.parametrize("failure", [Failure(404, "no such model"), BUSY])
async def test_a_server_that_never_answers_stops_the_map(make_agent, folder, monkeypatch, failure):
    monkeypatch.setattr(running, "MOST_UNANSWERED", 4)
    monkeypatch.setattr(running, "PATIENCE", 0.05)
    write_tickets(folder, 100)
    with Server(mapping(lambda request: failure, workers=2)) as server:
        report = await make_agent(yes=True).turn("Go.")
    assert "in a row got no reply" in report and failure.message in report and len(item_calls(server)) < 30


async def test_agentic_map_gives_each_item_a_read_only_sub_agent(make_agent, folder, store):
    write_tickets(folder, 3)
    for number in range(3):
        (folder / f"{number}.txt").write_text(str(number * 11))

    def investigate(request):
        if len(request["messages"]) == 1:
            return tool("read_file", path=f"{ticket_in(request)}.txt")
        if ticket_in(request) == 1 and request.results:
            return "I could not say."
        return f'Found it:\n```json\n{{"refund": {request.results[0] if request.results else 11}}}\n```'

    with Server(mapping(investigate, "agentic_map", read_only=True)) as server:
        agent = make_agent(yes=True)
        await agent.turn("Go.")
    assert [line["output"]["refund"] for line in output_of(folder)] == [0, 11, 22] and not server.refusals
    offered = {name for request in item_calls(server) for name in request.tool_names}
    assert "lcm_expand" in offered and not offered & {"bash", "write_file", "edit_file", "task", "llm_map"}
    assert [child.relation for child in catalog.children(agent.session.ledger)] == ["map"] * 3
    assert maps_at(agent.session.ledger)[0].calls == 7

    other = Store(folder.parent / "other.db")
    for record in maps.export_records(agent.session.ledger):
        maps.restore_record(other, json.loads(json.dumps(record)))
    id = maps_at(agent.session.ledger)[0].id
    assert maps.tally(other, id) == maps.tally(store, id) and [*maps.pages(other, id)] == [*maps.pages(store, id)]
    maps.forget_unused(other)
    maps.forget_unused(store)
    assert not [*maps.pages(other, id)] and maps.tally(store, id).done == 3 and maps.problems(store) == []
