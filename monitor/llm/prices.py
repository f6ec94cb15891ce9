"""Works out what a call costs from the tokens that it used."""

from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from monitor.llm.settings import PriceSettings

Number = TypeVar("Number", int, float)
_CACHE_WRITE_FACTOR = 1.25


@dataclass(slots=True)
class Usage:
    """Holds what calls used. A field is None where the server or the price list doesn't say."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            _sum(self.input_tokens, other.input_tokens),
            _sum(self.output_tokens, other.output_tokens),
            _sum(self.cost_usd, other.cost_usd),
        )


def _sum(first: Number | None, second: Number | None) -> Number | None:
    return second if first is None else first + (second or 0)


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


@cache
def listed_price(model: str, base_url: str) -> PriceSettings | None:
    """Look up a price in genai-prices' bundled list: the server's own, or else the maker's."""
    import genai_prices

    def per_million(name: str, url: str | None, **tokens: int) -> float:
        usage = genai_prices.Usage(**tokens)
        return float(genai_prices.calc_price(usage, name, provider_api_url=url).total_price * 1000)

    for name, url in ((model, base_url), (model, None), (model.rpartition("/")[2], None)):
        try:
            return PriceSettings(
                input=per_million(name, url, input_tokens=1000),
                output=per_million(name, url, output_tokens=1000),
                cached_input=per_million(name, url, input_tokens=1000, cache_read_tokens=1000),
                cache_write=per_million(name, url, input_tokens=1000, cache_write_tokens=1000),
            )
        except LookupError:
            continue
    return None
