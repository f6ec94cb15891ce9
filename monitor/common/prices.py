"""Works out what a call costs from the tokens that it used."""

from functools import lru_cache

from pydantic import Field

from monitor.common.settings import Settings

_CACHE_WRITE_FACTOR = 1.25


class PriceSettings(Settings):
    input: float = Field(ge=0)
    """US dollars for a million input tokens."""
    output: float = Field(ge=0)
    """US dollars for a million output tokens."""
    cached_input: float | None = Field(None, ge=0)
    """US dollars for a million input tokens from the provider's cache. Default: as `input`."""
    cache_write: float | None = Field(None, ge=0)
    """US dollars for a million input tokens that are written to the provider's cache. Default: 1.25
    times `input`."""


def cost_of(
    price: PriceSettings, input: float, output: float, cached: float = 0, stored: float = 0
) -> float:
    """Return the cost in US dollars. `input` includes the tokens from and into the cache."""
    cached_price = price.input if price.cached_input is None else price.cached_input
    stored_price = (
        price.input * _CACHE_WRITE_FACTOR if price.cache_write is None else price.cache_write
    )
    read = (input - cached - stored) * price.input + cached * cached_price + stored * stored_price
    return (read + output * price.output) / 1e6


@lru_cache(maxsize=1024)
def listed_price(model: str, base_url: str | None = None) -> PriceSettings | None:
    """Look up a price in genai-prices' bundled list: the server's own, or else the maker's."""
    bare = model.rpartition("/")[2]
    return (
        _look_up(model, url=base_url)
        or _look_up(model)
        or _look_up(bare)
        or (_look_up(bare, provider="aws") if "." in bare else None)
    )


def _look_up(
    model: str, *, url: str | None = None, provider: str | None = None
) -> PriceSettings | None:
    from genai_prices import Usage
    from genai_prices.data_snapshot import DataSnapshot, get_snapshot

    # The shared snapshot remembers every name for ever, and logs may hold any number of them.
    prices = DataSnapshot(get_snapshot().providers, from_auto_update=False)

    def per_million(**tokens: int) -> float:
        return float(prices.calc(Usage(**tokens), model, provider, url, None).total_price * 1000)

    try:
        return PriceSettings(
            input=per_million(input_tokens=1000),
            output=per_million(output_tokens=1000),
            cached_input=per_million(input_tokens=1000, cache_read_tokens=1000),
            cache_write=per_million(input_tokens=1000, cache_write_tokens=1000),
        )
    except (LookupError, ValueError):
        return None
