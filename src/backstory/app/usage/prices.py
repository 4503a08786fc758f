"""Estimate the cost of a response from the user's prices, else those that genai-prices bundles."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from backstory.archive.model.chunks import ResponseUsage
from backstory.archive.model.filters import to_epoch_seconds
from backstory.core.config import load_user_settings
from backstory.core.startup import import_with_lazy_modules

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_TOKENS_PER_PRICE_UNIT = 1_000_000
_BUNDLED_FIELDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")

Price = Annotated[float, Meta(ge=0, le=1e9)]


class TokenPrices(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars per million tokens. Cached tokens without a price of their own are priced as input."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None
    cache_write_1h: Price | None = None

    def compute_cost(self, usage: ResponseUsage) -> float:
        cache_read = self.input if self.cache_read is None else self.cache_read
        cache_write = self.input if self.cache_write is None else self.cache_write
        cache_write_1h = cache_write if self.cache_write_1h is None else self.cache_write_1h
        return (
            usage.input * self.input
            + usage.output * self.output
            + usage.cache_read * cache_read
            + (usage.cache_write - usage.cache_write_1h) * cache_write
            + usage.cache_write_1h * cache_write_1h
        ) / _TOKENS_PER_PRICE_UNIT


class PriceList:
    def __init__(self, store_root: Path) -> None:
        self._overrides = load_user_settings("prices", dict[str, TokenPrices], store_root)

    def estimate_cost(self, usage: ResponseUsage, *, is_single_response: bool = True) -> float | None:
        """Return US dollars, or None for an unknown model. A sum of responses gets the base price tier."""
        if override := self._overrides.get(usage.model):
            return override.compute_cost(usage)
        prompt_tokens = usage.input + usage.cache_write + usage.cache_read if is_single_response else 0
        for threshold, prices in _load_price_tiers(usage.model, usage.time[: len("2027-01-02T15")]):
            if prompt_tokens > threshold or threshold == 0:
                return prices.compute_cost(usage)
        return None


@cache
def _find_model(name: str) -> ModelInfo | None:
    import_with_lazy_modules("genai_prices", ["genai_prices.update_prices"])  # it imports an HTTP client
    from genai_prices import Usage, calc_price

    for candidate in dict.fromkeys([name, name.rpartition("/")[2]]):  # gateways prefix the provider
        with suppress(LookupError):
            return calc_price(Usage(), candidate).model
    return None


@lru_cache(maxsize=50_000)
def _load_price_tiers(model_name: str, hour: str) -> list[tuple[int, TokenPrices]]:
    """Return the prices in force at `hour` by prompt size threshold, descending.

    `calc_price` takes 0.2 ms, which is too slow to call for each response.
    """
    if not (model := _find_model(model_name)):
        return []
    from genai_prices.types import TieredPrices

    model_price = model.get_prices(datetime.fromtimestamp(to_epoch_seconds(hour), UTC))
    schedules: dict[str, dict[int, float]] = {}
    for field in _BUNDLED_FIELDS:
        price = getattr(model_price, f"{field}_mtok", None)
        if isinstance(price, TieredPrices):
            schedules[field] = {
                0: float(price.base),
                **{tier.start: float(tier.price) for tier in price.tiers},
            }
        elif price is not None:
            schedules[field] = {0: float(price)}
    if not {"input", "output"} <= schedules.keys():
        return []
    thresholds = sorted({start for schedule in schedules.values() for start in schedule}, reverse=True)
    return [(threshold, _select_tier(schedules, threshold)) for threshold in thresholds]


def _select_tier(schedules: dict[str, dict[int, float]], threshold: int) -> TokenPrices:
    prices = {
        field: schedule[max(start for start in schedule if start <= threshold)]
        for field, schedule in schedules.items()
    }
    return TokenPrices(**prices)
