"""One blocking call without tools, as a summarizer makes."""

from lcm_tui.llm.replies import Reply
from lcm_tui.llm.translation import explained, reply_from


def complete(model: str, system: str, prompt: str, max_tokens: int, timeout: float) -> Reply:
    """Streamed, so that `timeout` bounds silence and a slow model can finish. No retries: the caller falls back."""
    import anthropic

    with (
        explained(),
        anthropic.Anthropic(timeout=timeout, max_retries=0) as client,
        client.messages.stream(
            model=model,
            system=system or anthropic.omit,
            messages=[{"role": "user", "content": prompt}],
            max_tokens=max_tokens,
        ) as stream,
    ):
        return reply_from(stream.get_final_message())
