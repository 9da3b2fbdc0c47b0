import asyncio
import copy
import json
import os
import random
from contextlib import suppress

import pytest

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.requests import HISTORY_FIELD
from lcm_tui.dialects import anthropic, chat, responses
from lcm_tui.dialects.dialect import Answer, EventReader
from lcm_tui.engine.verify import verify
from lcm_tui.proxy.callers import Caller
from lcm_tui.proxy.directory import Options
from lcm_tui.proxy.recorder import Recorder
from lcm_tui.proxy.replies import Failure, ReplyReader
from lcm_tui.store.database import Store

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
CALL = {"type": "tool_use", "id": "c1", "name": "read", "input": {"path": "é.py"}}
REPLY = Message.of("assistant", [{"type": "text", "text": "Let me look."}, CALL])
MESSAGES = [
    Message.of("user", [{"type": "text", "text": "What is this?"}, IMAGE]),
    REPLY,
    Message.of("user", [{"type": "tool_result", "tool_use_id": "c1", "content": "many words " * 900}]),
    Message.of("assistant", "A picture."),
    Message.of("user", "Thanks."),
]
STREAMS = {
    anthropic: [
        {
            "type": "message_start",
            "message": {"model": "m", "usage": {"input_tokens": 4, "cache_read_input_tokens": 6}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": t}}
            for t in ("Let me", " look.")
        ),
        {"type": "content_block_start", "index": 1, "content_block": CALL | {"input": {}}},
        *(
            {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": part}}
            for part in ('{"path', '": "é.py"}')
        ),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"input_tokens": None, "output_tokens": 3},
        },
        {"type": "message_stop"},
    ],
    chat: [
        {"model": "m", "choices": [{"delta": {"content": "Let me look."}}]},
        {"choices": [{"delta": {"tool_calls": [{"index": 0, **chat.write(REPLY)[0]["tool_calls"][0]}]}}]},
        {
            "choices": [{"delta": {}, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 6}},
        },
    ],
    responses: [
        *(
            {"type": "response.output_item.done", "output_index": at, "item": item}
            for at, item in enumerate(responses.write(REPLY))
        ),
        {
            "type": "response.completed",
            "response": {
                "model": "m",
                "usage": {"input_tokens": 10, "output_tokens": 3, "input_tokens_details": {"cached_tokens": 6}},
            },
        },
    ],
}
ODD_VALUES = [
    None,
    True,
    -1,
    1e99,
    "",
    "user",
    "assistant",
    "text",
    "tool_result",
    "\ud800\x00",
    [],
    [None],
    [[]],
    {},
    {"type": 1},
]
dialects = pytest.mark.parametrize("dialect", STREAMS, ids=lambda dialect: dialect.NAME)


def mutated(value, rng):
    """A copy with one or two values replaced, dropped or doubled."""
    value = copy.deepcopy(value)
    for _ in range(rng.randint(1, 2)):
        places, stack = [], [value]
        while stack:
            keys = list(holder) if isinstance(holder := stack.pop(), dict) else range(len(holder))
            places += [(holder, key) for key in keys]
            stack += [holder[key] for key in keys if isinstance(holder[key], dict | list)]
        holder, key = rng.choice(places)
        if (chance := rng.random()) < 0.2:
            del holder[key]
        elif chance < 0.4 and isinstance(holder, list):
            holder.insert(key, copy.deepcopy(holder[key]))
        else:
            holder[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return value


def tapped(dialect, events, size=10**6, newline="\n"):
    text = "".join(f": hello\nevent: e\ndata: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)
    data, reader = text.replace("\n", newline).encode(errors="replace"), ReplyReader(dialect, 200, True, [])
    for start in range(0, len(data), size):
        reader.feed(data[start : start + size])
    return reader.end()


@dialects
def test_what_is_written_reads_back(dialect):
    for message in MESSAGES:
        assert [block for item in dialect.write(message) for block in dialect.read(item).content] == message.content


@dialects
@pytest.mark.parametrize(("size", "newline"), [(10**6, "\n"), (1, "\r\n"), (7, "\r")])
def test_a_stream_gives_the_same_reply_however_it_is_cut(dialect, size, newline):
    answer = tapped(dialect, STREAMS[dialect], size, newline)
    assert (answer.message, answer.usage, answer.model) == (REPLY, Usage(10, 3, 6), "m")


@dialects
def test_a_stream_that_ends_early_or_in_an_error_gives_no_reply(dialect):
    assert tapped(dialect, STREAMS[dialect][:-1]) == Failure(0, "The upstream ended its reply early.")
    assert tapped(dialect, [*STREAMS[dialect][:-1], {"error": {"message": "Overloaded"}}]) == Failure(200, "Overloaded")


def test_an_event_may_span_lines_and_what_is_no_object_is_left_out():
    reader = EventReader()
    assert list(reader.feed(b'data: {"a":\ndata:1}\n\ndata: [1]\n\ndata: {\n\ndata: [DONE]\n\n')) == [{"a": 1}]
    assert reader.is_done


@dialects
def test_a_mutated_stream_gives_a_reply_nothing_or_a_clear_error(dialect):
    rng, replies = random.Random(1), 0
    for _ in range(400):
        stream = dialect.Stream()
        for event in mutated(STREAMS[dialect], rng):
            if isinstance(event, dict):
                stream.feed(event)
        with suppress(BadInput):
            if answer := stream.answer():
                replies += 1
                assert Message.of("assistant", answer.message.content) == answer.message
    assert 100 < replies < 400


@dialects
@pytest.mark.parametrize("manage", [False, True])
def test_mutated_requests_are_recorded_or_refused_clearly_and_the_store_stays_sound(tmp_path, dialect, manage):
    rng, warnings, taken = random.Random(2), [], 0
    items = [item for message in MESSAGES for item in dialect.write(message)]
    body = {"model": "m", "system": "Be brief.", "tools": [{"name": "read"}], HISTORY_FIELD[dialect.NAME]: items}
    recorder = Recorder(tmp_path / "s.db", Options(manage, {"window": 2500}), warnings.append)
    for number in range(int(os.environ.get("PROPERTY_SEEDS", "40"))):
        headers = {"x-session-id": str(number // 8)} if number % 2 else {}
        arrival = recorder.arrive(dialect, Caller.of(headers), json.dumps(mutated(body, rng)).encode(), ahead=False)
        if (
            (call := arrival.result())
            and asyncio.run(recorder.prepare(call))
            and (done := recorder.do(call, call.depart).result())
        ):
            taken += 1
            assert done[0] is None or json.loads(done[0])[HISTORY_FIELD[dialect.NAME]]
        recorder.finish(arrival, Answer(Message.of("assistant", f"Reply {number % 3}."), None, "m", ""), 0)
    recorder.close()
    assert taken > 10 and [warning for warning in warnings if "Unexpected" in warning] == []
    assert verify(Store(tmp_path / "s.db")) == []


def test_tiers_fees_and_cache_writes_are_read():
    counts = {"input_tokens": 90, "output_tokens": 9}
    extras = {"speed": "fast", "service_tier": "standard", "server_tool_use": {"web_search_requests": 2}}
    claude = anthropic.reply({"content": [], "usage": counts | extras}).usage
    assert (claude.tier, claude.searches) == ("fast", 2)
    made = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    counts |= {"input_tokens_details": {"cached_tokens": 50, "cache_write_tokens": 30}}
    gpt = responses.reply({"output": made, "service_tier": "flex", "usage": counts}).usage
    assert (gpt.counts, gpt.tier, gpt.searches) == ((90, 9, 50, 30), "flex", 1)
    stream = chat.Stream()
    stream.feed({"service_tier": "priority", "choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]})
    stream.feed({"choices": [], "usage": {"prompt_tokens": 9}})
    assert stream.answer().usage.tier == "priority"


@pytest.mark.parametrize(("output", "charged"), [(0, []), (7, [("asked", (500, 7, 0, 0))])])
def test_a_declined_attempt_is_charged_only_if_it_wrote_something(output, charged):
    declined = {"type": "message", "model": "asked", "input_tokens": 500, "output_tokens": output}
    served = {"type": "fallback_message", "model": "other", "input_tokens": 400, "output_tokens": 20}
    answer = anthropic.reply({"model": "asked", "content": [], "usage": served | {"iterations": [declined, served]}})
    assert (answer.model, answer.usage.counts) == ("other", (400, 20, 0, 0))
    assert [(model, usage.counts) for model, usage in answer.other_passes] == charged
