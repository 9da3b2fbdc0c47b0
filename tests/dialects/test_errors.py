import pytest

from lcm_tui.dialects.dialect import error_in, stale_thinking, too_long

MODEL = "This model's maximum context length is 8192 tokens"


@pytest.mark.parametrize(
    ("message", "figures"),
    [
        ("prompt is too long: 208310 tokens > 200000 maximum", (208310, 200000)),
        ("input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000", (190000, 200000)),
        ("request (3031 tokens) exceeds the available context size (2048 tokens), try increasing it", (3031, 2048)),
        (f"{MODEL}. However, your messages resulted in 9000 tokens. Please reduce the length.", (9000, 8192)),
        (f"{MODEL}. However, you requested 9100 tokens (9000 in the messages, 100 in the completion).", (9000, 8192)),
        (f"{MODEL}, however you requested 9000 tokens (9000 in your prompt; 0 for the completion).", (9000, 8192)),
        (
            "Input tokens exceed the configured limit of 2720 tokens. Your messages resulted in 5793 tokens.",
            (5793, 2720),
        ),
        ("Your input exceeds the context window of this model. Please adjust your input.", (None, None)),
        (f"{MODEL}. However, your request has 9000 input tokens.", (9000, 8192)),
        (
            f"'max_tokens' is too large: 999. {MODEL} and your request has 8000 input tokens (999 > 8192 - 8000).",
            (8000, 8192),
        ),
        (
            f"{MODEL}. However, you requested 192 output tokens and your prompt contains at least 8001 input tokens",
            (None, 8192),
        ),
        ("The decoder prompt (length 5951) is longer than the maximum model length of 4096.", (5951, 4096)),
        (
            "This endpoint's maximum context length is 8192 tokens. However, you requested about 9500 tokens "
            "(8000 of text input, 500 of tool input, 1000 in the output).",
            (8500, 8192),
        ),
        ("prompt too long; exceeded max context length by 120 tokens", (None, None)),
        ("the input length exceeds the context length", (None, None)),
        ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", (9000, 8192)),
        ("This model's maximum prompt length is 8192 but the request contains 9000 tokens.", (9000, 8192)),
        ("Input length (9000) exceeds model's maximum context length (8192).", (9000, 8192)),
        ("Input length 9,000 exceeds the maximum allowed input length of 8,192 tokens.", (9000, 8192)),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", (9000, 8192)),
        ("prompt token count of 9000 exceeds the limit of 8192", (9000, 8192)),
        ("Your request exceeded model token limit: 8192 (requested: 9000)", (9000, 8192)),
        ("Prompt contains 9000 tokens, too large for model with 8192 maximum context length", (9000, 8192)),
        ("Prompt has 9,000 tokens, but the configured context size is 8,192 tokens", (9000, 8192)),
        ("Range of input length should be [1, 8192]", (None, 8192)),
        ("Please reduce the length of the messages or completion.", (None, None)),
        ("Prompt exceeds max length", (None, None)),
        ("litellm.ContextWindowExceededError", (None, None)),
        ("Input is too long for requested model.", (None, None)),
    ],
)
def test_overflow_in_each_servers_words(message, figures):
    assert too_long(message) == figures


@pytest.mark.parametrize(
    ("error", "figures"),
    [
        ({"message": "it exceeds the available context size", "n_prompt_tokens": 9000, "n_ctx": 8192}, (9000, 8192)),
        ({"message": "Please reduce the length of the messages.", "code": "context_length_exceeded"}, (None, None)),
        ({"message": "Provider returned error", "metadata": {"raw": MODEL}}, (None, 8192)),
        ("the input length exceeds the context length", (None, None)),
    ],
)
def test_overflow_in_an_errors_other_fields(error, figures):
    assert too_long(error_in({"error": error})[0]) == figures


@pytest.mark.parametrize(
    "message",
    [
        "tools.0.name: String is too long",
        "Request too large on tokens per min (TPM)",
        "Too many tokens, please wait before trying again.",
    ],
)
def test_other_refusals_are_not_taken_for_overflow(message):
    assert too_long(message) is None
    assert not stale_thinking(message)
