"""What model calls cost. Prices come from settings, else from the data bundled with genai-prices; none is fetched."""

import math
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import Usage


class Price(NamedTuple):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float

    def of(self, usage: Usage) -> float:
        """In dollars."""
        return (self._not_read(usage) + usage.cache_read * self.cache_read + usage.output * self.output) / 1e6

    def uncached(self, usage: Usage) -> float:
        """The mean price of the prompt's tokens that this call did not find in the cache."""
        fresh = usage.prompt - usage.cache_read
        return self._not_read(usage) / fresh if fresh >= max(1, usage.cache_write) else self.input

    def _not_read(self, usage: Usage) -> float:
        plain = max(0, usage.prompt - usage.cache_read - usage.cache_write)
        short = usage.cache_write - usage.cache_write_1h
        return plain * self.input + short * self.cache_write + usage.cache_write_1h * self.cache_write_1h


USUAL = Price(1, 5, 0.1, 1.25, 2)
"""For ranking and for sharing out a known total, where a model has no price. Never shown as a cost."""
_ONE_HOUR_FACTOR = 2

_overrides: dict[str, Price] = {}


def set_overrides(prices: Mapping[str, object]) -> None:
    """Take the `prices` table of the settings: by model id, a Price's fields. Only `input` and `output` are needed."""
    checked = {model: _checked(model, fields) for model, fields in prices.items()}
    _overrides.clear()
    _overrides.update(checked)


def overrides() -> dict[str, dict[str, float]]:
    """As `set_overrides` takes them."""
    return {model: rates._asdict() for model, rates in _overrides.items()}


def edition() -> str:
    """Changes when any price may have."""
    from importlib.metadata import version

    return f"{version('genai-prices')} {sorted(_overrides.items())}"


def price(model: str, prompt: int = 0) -> Price | None:
    """The price for a prompt of that many tokens, since some models charge more for long ones; None if unknown."""
    if model in _overrides:
        return _overrides[model]
    tiers = _bundled(model) if model else []
    return next((tier for above, tier in tiers if prompt > above), None)


def cost(model: str, usage: Usage) -> float | None:
    """In US dollars; None if the model's price is unknown."""
    return rates.of(usage) if (rates := price(model, usage.prompt)) else None


def total_cost(model: str, usages: Iterable[Usage]) -> float | None:
    return summed([cost(model, usage) for usage in usages])


def summed(costs: Collection[float | None]) -> float | None:
    """None if any is unknown."""
    return None if None in costs else sum(filter(None, costs), 0.0)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def _checked(model: str, fields: object) -> Price:
    if not (
        isinstance(fields, Mapping)
        and {"input", "output"} <= fields.keys() <= set(Price._fields)
        and all(type(value) in (int, float) and 0 <= value < math.inf for value in fields.values())
    ):
        raise BadInput(
            f"The price of {model[:60]!r} needs `input` and `output`, and may have `cache_read`, `cache_write` "
            "and `cache_write_1h`: each a number of dollars per million tokens."
        )
    defaults = dict.fromkeys(Price._fields, fields["input"]) | {"cache_write_1h": _ONE_HOUR_FACTOR * fields["input"]}
    return Price(*(fields.get(name, default) for name, default in defaults.items()))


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
    if (base := listed.input_mtok) is None:
        return []
    rates = [getattr(listed, f"{name}_mtok") for name in Price._fields]
    factors = [_ONE_HOUR_FACTOR if name == "cache_write_1h" else 1 for name in Price._fields]

    def above(rate: Decimal | TieredPrices, size: int) -> float:
        if not isinstance(rate, TieredPrices):
            return float(rate)
        return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= size), rate.base))

    sizes = {tier.start for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}

    def tier(size: int) -> Price:
        plain, pairs = above(base, size), zip(rates, factors, strict=True)
        return Price(*(plain * factor if rate is None else above(rate, size) for rate, factor in pairs))

    return [(size, tier(size)) for size in sorted({-1, *sizes}, reverse=True)]
