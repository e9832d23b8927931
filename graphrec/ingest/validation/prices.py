"""Prices as store pages show them: Free to Play, $4.99, 4.99 EUR, Starting at $449.00, Coming soon."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from graphrec.domain.currencies import Currencies
from graphrec.ingest.validation.column import format_array

_PRICE_COLUMNS = ("price", "sale_price")
_FREE = re.compile(
    r"(?:free|f2p|gratis|gratuit|gratuito|kostenlos|install|play)\b[^$€£¥₩₹₽]*|\D*\bfree!?|無料|免费|бесплатно|무료"
)
_UNKNOWN = re.compile(
    r"tb[adc]|to be announced|coming soon|unknown|unavailable|not (?:available|for sale|released)|third[- ]party|"
    r"no price|varies|-+|[\u2013\u2014?]"
)
_PRICE = re.compile(
    r"(?:(?:starting|starts) (?:at|from) |from )?(?P<prefix>[^\d\s.,+-]{0,4})\s*(?P<number>\d[\d.,'\s]{0,30}?)\s*"
    r"(?P<suffix>[^\d\s.,+-]{0,4})"
)
_CURRENCIES_BY_SYMBOL = {
    **dict.fromkeys(["$", "US$"], "USD"),
    **dict.fromkeys(["C$", "CA$", "CDN$"], "CAD"),
    **dict.fromkeys(["A$", "AU$"], "AUD"),
    "R$": "BRL",
    "€": "EUR",
    "£": "GBP",
    "₩": "KRW",
    "₹": "INR",
    "₽": "RUB",
}
"""¥ is not among them, as it stands for both JPY and CNY."""


def split_prices(columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """Return those of the unparsed item `columns` that change when each price in words becomes a number or null.

    Without a `currency` column, one is made from the symbols and codes in the prices.
    """
    changed = {}
    currencies = []
    for name in _PRICE_COLUMNS:
        if name not in columns or pa.types.is_floating(columns[name].type) or pa.types.is_nested(columns[name].type):
            continue
        encoded = format_array(columns[name]).dictionary_encode()
        prices = [_split_price(cell, "currency" not in columns) for cell in encoded.dictionary.to_pylist()]
        changed[name] = pa.array([number for number, _ in prices], pa.string()).take(encoded.indices)
        if any(currency for _, currency in prices):
            currencies.append(pa.array([currency for _, currency in prices], pa.string()).take(encoded.indices))
    return changed | ({"currency": pc.coalesce(*currencies)} if currencies else {})


def _split_price(cell: str, reads_currency: bool) -> tuple[str | None, str | None]:
    """Return the text of the number and the currency code. A cell that is no known form is returned unchanged."""
    text = cell[:100].strip().lower()
    if _FREE.fullmatch(text):
        return "0", None
    if _UNKNOWN.fullmatch(text):
        return None, None
    if match := _PRICE.fullmatch(text):
        unit = (match["suffix"] or match["prefix"]).upper()
        currency = _CURRENCIES_BY_SYMBOL.get(unit, unit)
        if not unit or unit in _CURRENCIES_BY_SYMBOL or (reads_currency and Currencies().is_real(currency)):
            return match["number"], currency if unit and reads_currency else None
    return cell, None
