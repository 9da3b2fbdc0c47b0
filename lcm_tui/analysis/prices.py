"""What model calls cost. Prices come from settings, else from the data bundled with genai-prices; none is fetched."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import Usage
from lcm_tui.core.meter import claude_version
from lcm_tui.core.stored import checked

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice


class Price(NamedTuple):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float

    def of(self, usage: Usage) -> float:
        """In dollars."""
        return self.of_input(usage) + usage.output * self.output / 1e6

    def of_input(self, usage: Usage) -> float:
        return (self._not_read(usage) + usage.cache_read * self.cache_read) / 1e6

    def times(self, factor: float) -> "Price":
        return Price(*(rate * factor for rate in self))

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
_FREE = Price(0, 0, 0, 0, 0)
_ONE_HOUR_FACTOR = 2
_US_ONLY_FACTOR, _US_ONLY_FROM = 1.1, (4, 6)
"""Claude's surcharge for `inference_geo`, which the bundled data lacks."""
_FIRST_FAST_FACTOR, _FIRST_FAST_MODELS = 6, ((4, 6), (4, 7))
"""The bundled data has dropped these models' fast mode, which is no longer sold but is still in people's logs."""
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.)?[a-z]+\.[a-z]")

_overrides: dict[str, Price] = {}


def set_overrides(prices: Mapping[str, object]) -> None:
    """Take the `prices` table of the settings: by model id, a Price's fields. Only `input` and `output` are needed."""
    given = {model: _checked(model, fields) for model, fields in prices.items()}
    _overrides.clear()
    _overrides.update(given)


def overrides() -> dict[str, dict[str, float]]:
    """As `set_overrides` takes them."""
    return {model: rates._asdict() for model, rates in _overrides.items()}


def edition() -> str:
    """Changes when any price may have."""
    from importlib.metadata import version

    return f"{version('genai-prices')} {sorted(_overrides.items())}"


def price(model: str, prompt: int = 0, tier: str = "") -> Price | None:
    """For a prompt of that many tokens, since some models charge more for long ones. None if it is unknown.

    A tier without a price is left out of account, and `unpriced` says so.
    """
    if (own := _overrides.get(model)) and not tier:
        return own
    listed = _listed(model, tier).at(prompt)
    if own and listed and (usual := _listed(model, "").at(prompt)) and usual.input:
        return own.times(listed.input / usual.input)
    return own or listed


@lru_cache(maxsize=64)
def window_of(model: str) -> int:
    """Its context window; 0 if that is not known."""
    import genai_prices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model.rpartition("/")[2])
    except LookupError:
        return 0
    return listed.model.context_window or 0


def search_fees(model: str, usage: Usage) -> float:
    return usage.searches * (_listed(model, "").search or 0) if usage.searches else 0


def unpriced(model: str, usage: Usage) -> list[str]:
    """What a call was charged for beyond the cost that we can give, in words."""
    tiers = [f"the {name} tier of {model}" for name in _listed(model, usage.tier).unknown_tiers] if usage.tier else []
    searches = ["web searches"] if usage.searches and _listed(model, "").search is None else []
    return [*tiers, *searches, *filter(None, [usage.fee])]


def cost(model: str, usage: Usage) -> float | None:
    """In US dollars; None if the model's price is unknown."""
    rates = price(model, usage.prompt, usage.tier)
    return rates.of(usage) + search_fees(model, usage) if rates else None


def total_cost(model: str, usages: Iterable[Usage]) -> float | None:
    return summed([cost(model, usage) for usage in usages])


def summed(costs: Collection[float | None]) -> float | None:
    """None if any is unknown."""
    return None if None in costs else sum(filter(None, costs), 0.0)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def _checked(model: str, given: object) -> Price:
    fields = checked(given, dict[str, float], f"price of {model[:60]!r}")
    is_whole = {"input", "output"} <= fields.keys() <= set(Price._fields)
    if not (is_whole and all(0 <= value < math.inf for value in fields.values())):
        raise BadInput(
            f"The price of {model[:60]!r} needs `input` and `output`, and may have `cache_read`, `cache_write` "
            "and `cache_write_1h`: each a number of dollars per million tokens."
        )
    defaults = dict.fromkeys(Price._fields, fields["input"]) | {"cache_write_1h": _ONE_HOUR_FACTOR * fields["input"]}
    return Price(*(fields.get(name, default) for name, default in defaults.items()))


class _Listed(NamedTuple):
    by_size: Sequence[tuple[int, Price]] = ()
    """Each price with the prompt size above which it holds, largest first."""
    search: float | None = None
    unknown_tiers: Sequence[str] = ()

    def at(self, prompt: int) -> Price | None:
        for above, rates in self.by_size:
            if prompt > above:
                return rates
        return None


@lru_cache(maxsize=256)
def _listed(model: str, tier: str) -> _Listed:
    """Read once, because the library's own calculation is too slow to repeat for every call of a session."""
    if not model or model.endswith(":free"):
        return _Listed([(-1, _FREE)] if model else [], 0)
    import genai_prices

    name, tiers = model.rpartition("/")[2], tier.split()
    find = partial(genai_prices.calc_price, genai_prices.Usage(input_tokens=1), name)
    find = partial(find, provider_id="aws" if _BEDROCK_ID.match(name) else None)
    try:
        variants = find().model.price_variants or ()
    except LookupError:
        return _Listed(unknown_tiers=tiers)
    context = {key: value for variant in variants for key, value in variant.when.items() if value in tiers}
    unlisted = {tier: _unlisted_factor(name, tier) for tier in tiers if tier not in context.values()}
    unknown, factor = [tier for tier in unlisted if not unlisted[tier]], math.prod(filter(None, unlisted.values()))
    listed = find(price_context=context).model_price
    by_size = [(size, rates.times(factor)) for size, rates in _by_size(listed)]
    search = listed.web_searches_kcount
    return _Listed(by_size, float(search) / 1000 if isinstance(search, Decimal) else None, unknown)


def _unlisted_factor(model: str, tier: str) -> float | None:
    if tier == "us" and claude_version(model) >= _US_ONLY_FROM:
        return _US_ONLY_FACTOR
    return (
        _FIRST_FAST_FACTOR
        if tier == "fast" and "opus" in model and claude_version(model) in _FIRST_FAST_MODELS
        else None
    )


def _by_size(listed: "ModelPrice") -> list[tuple[int, Price]]:
    from genai_prices.types import TieredPrices

    if (base := listed.input_mtok) is None:
        return []
    rates = [getattr(listed, f"{name}_mtok") for name in Price._fields]
    factors = [_ONE_HOUR_FACTOR if name == "cache_write_1h" else 1 for name in Price._fields]

    def above(rate: Decimal | TieredPrices, size: int) -> float:
        if not isinstance(rate, TieredPrices):
            return float(rate)
        return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= size), rate.base))

    def at(size: int) -> Price:
        plain, pairs = above(base, size), zip(rates, factors, strict=True)
        return Price(*(plain * factor if rate is None else above(rate, size) for rate, factor in pairs))

    sizes = {tier.start for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}
    return [(size, at(size)) for size in sorted({-1, *sizes}, reverse=True)]
