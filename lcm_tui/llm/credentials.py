"""Finding API keys, and keeping them out of the store and out of the programs that the agent runs."""

import os
from base64 import urlsafe_b64decode
from contextlib import suppress
from urllib.parse import urlsplit

from lcm_tui.core.errors import BadInput

_HOW_TO_CONNECT = {
    "anthropic": "No credentials: set ANTHROPIC_API_KEY and start again. For a local server, set OPENAI_BASE_URL and "
    "pass --provider openai and --model.",
    "openai": "No credentials: set OPENAI_API_KEY and start again. For a local server, OPENAI_BASE_URL is enough.",
}
_MAKERS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_SECRETS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
)
_SHORTEST_SECRET = 8


def how_to_connect(provider: str) -> str:
    return _HOW_TO_CONNECT[provider]


def own_server(provider: str) -> str:
    """The address that the environment gives in place of the provider's own, if any."""
    address = os.environ.get(f"{provider.upper()}_BASE_URL", "").rstrip("/")
    return "" if address == _MAKERS[provider] else address


def api_host(provider: str) -> str:
    """Where calls go, once it is plain that they are paid by an API key or go to a server of the person's own."""
    refuse_subscription(provider)
    if not (os.environ.get(f"{provider.upper()}_API_KEY") or own_server(provider)):
        raise BadInput(how_to_connect(provider))
    return urlsplit(own_server(provider) or _MAKERS[provider]).netloc.rpartition("@")[2]


def refuse_subscription(provider: str) -> None:
    """A subscription's token is for its maker's own client alone."""
    names = [name for name in _SECRETS if name.startswith(provider.upper())]
    is_login = any(os.environ.get(name, "").strip().startswith("sk-ant-oat") for name in names)
    is_chatgpt = provider == "openai" and (
        urlsplit(own_server(provider)).hostname == "chatgpt.com"
        or _is_chatgpt_token(os.environ.get("OPENAI_API_KEY", ""))
    )
    if is_login or is_chatgpt:
        raise BadInput(f"That is a subscription's login, which lcm-tui never uses; put an API key in {names[0]}.")


def _is_chatgpt_token(key: str) -> bool:
    """Other servers take JSON web tokens too, so its claims decide."""
    with suppress(ValueError, IndexError):
        return b"chatgpt" in urlsafe_b64decode(key.split(".")[1] + "==")
    return False


def has_credentials(provider: str) -> bool:
    """Instant if the environment has a key. Otherwise it may load Anthropic's SDK, which looks for profiles on disk."""
    if provider == "openai":
        return bool(os.environ.get("OPENAI_API_KEY") or own_server(provider))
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
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "OPENAI_"))}
    return {name: value for name, value in kept.items() if redact(value) == value}


def _secrets() -> list[str]:
    """A plain word, such as a local server's placeholder, is no secret, and replacing it would garble files."""
    values = [os.environ.get(name, "").strip() for name in _SECRETS]
    return [value for value in values if len(value) >= _SHORTEST_SECRET and not (value.isalpha() and len(value) < 16)]
