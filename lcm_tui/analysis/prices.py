"""What model calls cost. Prices come from settings, else from the data bundled with genai-prices; none is fetched."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import Usage


class Price(NamedTuple):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


_overrides: dict[str, Price] = {}


def set_overrides(prices: Mapping[str, Any]) -> None:
    """Take the `prices` table of the settings: by model id, a Price's fields. Cache prices default to `input`."""
    checked = {model: _checked(model, fields) for model, fields in prices.items()}
    _overrides.clear()
    _overrides.update(checked)


def price(model: str, prompt: int = 0) -> Price | None:
    """The price for a prompt of that many tokens, since some models charge more for long ones; None if unknown."""
    if model in _overrides:
        return _overrides[model]
    tiers = _bundled(model) if model else []
    return next((tier for above, tier in tiers if prompt > above), None)


def cost(model: str, usage: Usage) -> float | None:
    """In US dollars; None if the model's price is unknown."""
    if (rates := price(model, usage.prompt)) is None:
        return None
    uncached = max(0, usage.prompt - usage.cache_read - usage.cache_write)
    counts = (uncached, usage.output, usage.cache_read, usage.cache_write)
    return sum(count * rate for count, rate in zip(counts, rates, strict=True)) / 1e6


def total_cost(model: str, usages: Iterable[Usage]) -> float | None:
    costs = [cost(model, usage) for usage in usages]
    return None if None in costs else sum(filter(None, costs), 0.0)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def _checked(model: str, fields: Any) -> Price:
    if not (
        isinstance(fields, Mapping)
        and {"input", "output"} <= fields.keys() <= set(Price._fields)
        and all(type(value) in (int, float) and 0 <= value < math.inf for value in fields.values())
    ):
        raise BadInput(
            f"The price of {model[:60]!r} needs `input` and `output`, and may have `cache_read` and `cache_write`: "
            "each a number of dollars per million tokens."
        )
    return Price(*(fields.get(name, fields["input"]) for name in Price._fields))


@lru_cache(maxsize=64)
def _bundled(model: str) -> list[tuple[int, Price]]:
    """Each price with the prompt size above which it holds, largest first.

    Read once per model, because the library's own calculation is too slow to repeat for every call of a session.
    """
    import genai_prices
    from genai_prices.types import TieredPrices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model.rpartition("/")[2]).model_price
    except LookupError:
        return []
    if listed.input_mtok is None:
        return []
    rates = [getattr(listed, f"{name}_mtok") for name in Price._fields]
    rates = [listed.input_mtok if rate is None else rate for rate in rates]

    def above(rate: Any, size: int) -> float:
        if not isinstance(rate, TieredPrices):
            return float(rate)
        return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= size), rate.base))

    sizes = {tier.start for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}
    return [(size, Price(*(above(rate, size) for rate in rates))) for size in sorted({-1, *sizes}, reverse=True)]
