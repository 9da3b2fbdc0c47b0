"""Keeping the API key out of the store and out of the programs that the agent runs."""

import os

HOW_TO_CONNECT = (
    "No credentials: set ANTHROPIC_API_KEY and start again. For a local server any key will do; "
    "also set ANTHROPIC_BASE_URL and pass --model."
)
_SECRETS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_IDENTITY_TOKEN")
_SHORTEST_SECRET = 8


def has_credentials() -> bool:
    """Instant if the environment has a key. Otherwise it loads the SDK, which also looks for profiles on disk."""
    if os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN"):
        return True
    import anthropic

    try:
        with anthropic.Anthropic() as client:
            return client.credentials is not None
    except anthropic.AnthropicError:
        return False


def redact(text: str) -> str:
    for secret in _secrets():
        text = text.replace(secret, "[API key]")
    return text


def holds_secret(data: bytes) -> bool:
    return any(os.fsencode(secret) in data for secret in _secrets())


def environment_without_credentials() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")}
    return {name: value for name, value in kept.items() if redact(value) == value}


def _secrets() -> list[str]:
    """A plain word, such as a local server's placeholder, is no secret, and replacing it would garble files."""
    values = [os.environ.get(name, "").strip() for name in _SECRETS]
    return [value for value in values if len(value) >= _SHORTEST_SECRET and not (value.isalpha() and len(value) < 16)]
