import pytest

from lcm_tui.llm.client import ModelClient, complete
from lcm_tui.llm.credentials import has_credentials, redact
from lcm_tui.llm.replies import ModelRequest, RateLimited
from tests.support.server import Failure, Request, Server, fault_in, in_order, thinking

USER, ASSISTANT = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "bash", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
TEXT = {"type": "text", "text": "Hi"}


def request(*messages, **changes):
    return Request({"model": "m", "max_tokens": 100, "messages": list(messages)} | changes)


def test_a_completion():
    with Server(lambda request: [thinking("Hmm."), "A summary."]) as server:
        reply = complete("anthropic", "m", "", "Hi", 100, 30)
    assert (reply.text, reply.stop_reason, reply.usage.prompt) == ("A summary.", "end_turn", server.requests[0].tokens)

    def sent_back(first):
        return fault_in(request(first, {"role": "assistant", "content": reply.content}, USER), 1000)

    assert sent_back(USER) is None
    assert "signature" in sent_back({"role": "user", "content": "Rewritten"})


async def test_a_whole_reply_is_not_retried_and_may_be_long():
    client = ModelClient().speaking("anthropic-messages")
    with Server(in_order(Failure(529), "Whole.")) as server:
        with pytest.raises(RateLimited):
            await client.create(ModelRequest(request(USER)))
        assert (await client.create(ModelRequest(request(USER, max_tokens=64_000)))).text == "Whole."
    await client.close()
    assert [body.get("stream") for body in server.requests] == [None, None]


def test_a_rate_limit_carries_its_wait():
    with Server(lambda request: Failure(429, headers={"retry-after": "7"})), pytest.raises(RateLimited) as failure:
        complete("anthropic", "m", "", "Hi", 100, 30)
    assert failure.value.retry_after == 7


def test_credentials(monkeypatch):
    assert has_credentials("anthropic")
    assert redact("a dummy value") == "a dummy value"
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert not has_credentials("anthropic")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (request(USER, ASSISTANT), "prefill"),
        (request(USER, CALL, USER), "needs its tool_result"),
        (request({"role": "user", "content": [RESULT]}), "needs its tool_result"),
        (request(USER, CALL, {"role": "user", "content": [TEXT, RESULT]}), "must come first"),
        (request({"role": "user", "content": " "}), "non-empty"),
        (request({"role": "user", "content": "\ud800"}), "surrogate"),
        (request({"role": "user", "content": [TEXT | {"cache_control": {}}] * 4}, cache_control={}), "maximum of 4"),
        (request({"role": "user", "content": "word " * 1000}), "too long"),
        (request(USER, max_tokens=999), "max_tokens"),
    ],
)
def test_the_strict_server_is_strict(body, cause):
    assert cause in fault_in(body, 1000)
