"""The Messages API's rules for a request, written without the code that builds one."""

import json
import re

from lcm_tui.core.tokens import content_tokens, text_tokens

USER_BLOCKS = {"text", "image", "document", "search_result", "tool_result"}
THINKING = {"thinking", "redacted_thinking"}


def assert_valid(request, *, for_call=True):
    """`for_call` also requires that the request ends with a user turn."""
    encoded = json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
    assert encoded.count(b'"cache_control": {') <= 4, "too many cache breakpoints"
    _assert_no_blank_text(request.get("system") or [])
    used, awaited = set(), []
    for index, message in enumerate(request["messages"]):
        role, content = message["role"], message["content"]
        kinds = [block["type"] for block in content]
        assert role == ("user", "assistant")[index % 2], f"turn {index} is out of order"
        assert content, f"turn {index} is empty"
        _assert_no_blank_text(content)
        if role == "user":
            assert set(kinds) <= USER_BLOCKS, f"turn {index} holds {kinds}"
            answered = [block.get("tool_use_id") for block in content[: len(awaited)]]
            assert set(answered) == set(awaited), f"turn {index} does not begin with the results of {awaited}"
            assert "tool_result" not in kinds[len(awaited) :], f"turn {index} has a result without a call"
            awaited = []
            continue
        assert "tool_result" not in kinds and not set(kinds) <= THINKING, f"turn {index} holds {kinds}"
        for block in content:
            assert block["type"] != "thinking" or block.get("signature"), f"turn {index} has unsigned thinking"
            if block["type"] == "tool_use":
                assert re.fullmatch(r"[A-Za-z0-9_-]+", block["id"]) and block["id"] not in used, block["id"]
                assert block["name"] and isinstance(block["input"], dict)
                used.add(block["id"])
                awaited.append(block["id"])
    assert not awaited, "the last calls have no results"
    if for_call:
        assert request["messages"] and request["messages"][-1]["role"] == "user", "it does not end with a user turn"


def request_tokens(request):
    """Our estimate of a finished request, which owes nothing to the meter."""
    system = sum(text_tokens(block["text"]) for block in request.get("system") or [])
    tools = text_tokens(json.dumps(request["tools"], ensure_ascii=False)) if request.get("tools") else 0
    return system + tools + sum(content_tokens(message["content"]) for message in request["messages"])


def _assert_no_blank_text(blocks):
    for block in blocks:
        assert block["type"] != "text" or block["text"].strip(), "a text block is blank"
        if block["type"] == "tool_result" and isinstance(block.get("content"), list):
            _assert_no_blank_text(block["content"])
