import json
from urllib.request import Request, urlopen

import pytest

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import Message, Usage
from lcm_tui.dialects import chat
from tests.support.chat_server import SERVERS, ChatServer, fault_in
from tests.support.server import Answer, thinking, tool

USER = {"role": "user", "content": "Hi"}
CALL = {"id": "a", "type": "function", "function": {"name": "look", "arguments": '{"at": "é"}'}}
CALLING = {"role": "assistant", "content": "", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "ok"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PDF = {"type": "file", "file": {"filename": "document.pdf", "file_data": "data:application/pdf;base64,AAAA"}}


def post(server, **more):
    body = json.dumps({"model": "m", "messages": [USER], **more}).encode()
    with urlopen(Request(server.base_url + chat.ROUTE, body)) as response:
        return response.read().decode()


def streamed(server):
    stream = chat.Stream(resend=True)
    for line in post(server, stream=True, stream_options={"include_usage": True}).splitlines():
        if line.startswith("data: {"):
            stream.feed(json.loads(line.removeprefix("data: ")))
    return stream.answer()


@pytest.mark.parametrize("like", SERVERS)
def test_a_stream_gives_the_whole_reply_and_the_server_takes_it_back(like):
    calls = [tool("look", at="one"), tool("look", at="two")]
    with ChatServer(lambda request: [thinking("Let me see."), "Two looks.", *calls], like=like) as server:
        answer, whole = streamed(server), chat.reply(json.loads(post(server)), resend=True)
    assert (answer.message, answer.stop) == (whole.message, "tool_use")
    assert (answer.usage.prompt, answer.model) == (server.requests[0].tokens, "m")
    assert answer.message.blocks("tool_use") == calls
    assert [block["thinking"] for block in answer.message.blocks("thinking")] == ["Let me see."] * (like != "openai")
    (item,) = chat.write(answer.message)
    assert chat.read(item, resend=True) == answer.message
    results = [RESULT | {"tool_call_id": call["id"]} for call in calls]
    assert fault_in({"model": "m", "messages": [USER, item, *results]}, like) is None


@pytest.mark.parametrize("breaks", ["end", "overloaded", "empty"])
def test_an_unfinished_stream_is_no_answer(breaks):
    with ChatServer(lambda request: Answer("Half", breaks=breaks)) as server:
        assert streamed(server) is None


@pytest.mark.parametrize(
    "item",
    [
        USER,
        CALLING,
        RESULT,
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "See"}, IMAGE, PDF]},
    ],
)
def test_an_item_is_written_as_it_was_read(item):
    assert chat.write(chat.read(item)) == [item]


def test_a_results_image_follows_all_results():
    image = chat.read({"role": "user", "content": [IMAGE]}).content
    results = [{"type": "tool_result", "tool_use_id": id, "content": image} for id in "ab"]
    items = chat.write(Message.of("user", results))
    assert [item["role"] for item in items] == ["tool", "tool", "user"]
    assert items[2]["content"] == [IMAGE, IMAGE]


def test_arguments_that_are_not_json_are_kept_and_go_back_as_json():
    message = chat.read(CALLING | {"tool_calls": [{"function": {"name": "look", "arguments": "{at: 1"}}]})
    assert message.content == [{"type": "tool_use", "id": "call_0", "name": "look", "input": {"input": "{at: 1"}}]
    assert json.loads(chat.write(message)[0]["tool_calls"][0]["function"]["arguments"]) == {"input": "{at: 1"}


def test_another_servers_thinking_is_not_sent():
    blocks = [{"type": "thinking", "thinking": "Hmm.", "signature": "abc"}, {"type": "text", "text": "Yes."}]
    assert chat.write(Message.of("assistant", blocks)) == [{"role": "assistant", "content": "Yes."}]


def test_usage():
    counts = {"prompt_tokens": 100, "completion_tokens": 7}
    details = {"cached_tokens": 60, "cache_write_tokens": 30}
    assert chat.usage(counts | {"prompt_tokens_details": details}) == Usage(100, 7, 60, 30)
    assert chat.usage(counts | {"prompt_tokens_details": None, "prompt_cache_hit_tokens": 64}) == Usage(100, 7, 64)
    assert chat.usage(None) is chat.usage({"prompt_tokens": 0}) is None


def test_a_refusal():
    answer = chat.reply({"choices": [{"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"}]})
    assert (answer.message.prose, answer.stop) == ("No.", "refusal")


@pytest.mark.parametrize("item", [{"role": "narrator", "content": "x"}, {"role": "user", "content": 3}, "text"])
def test_a_malformed_item_is_refused(item):
    with pytest.raises(BadInput):
        chat.read(item)


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([USER, CALLING, USER], "must be followed"),
        ([USER, CALLING], "must be followed"),
        ([USER, RESULT], "must be a response"),
        ([USER, CALLING, RESULT | {"content": [IMAGE]}], "may hold only"),
        ([USER, {"role": "assistant", "content": "x", "reasoning": "y"}], "unknown fields"),
    ],
)
def test_the_strict_server_is_strict(messages, cause):
    assert cause in fault_in({"model": "m", "messages": messages})
