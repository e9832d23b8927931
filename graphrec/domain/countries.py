"""Country names and codes as ISO 3166-1 alpha-2 codes."""

import re
import unicodedata
from functools import cache, lru_cache

_UNKNOWN_REGION = "ZZ"
_PLACEHOLDERS = frozenset({_UNKNOWN_REGION, "XX", "UNKNOWN", "NOTSET", "NULL", "NONE", "NAN", ""})
_OTHER_NAMES = {
    "Palestine": "PS",
    "Turkey": "TR",
    "Macedonia": "MK",
    "Macedonia (FYROM)": "MK",
    "Swaziland": "SZ",
    "Macau": "MO",
    "Ivory Coast": "CI",
    "Great Britain": "GB",
}
"""Former and informal names that analytics services report, and that neither ISO 3166 nor CLDR lists."""


@lru_cache(maxsize=4096)
def normalize_country(text: str) -> str:
    """Return the alpha-2 code for a code or an English name, or `text` in upper case if it is neither."""
    from babel.core import get_global

    text = text.strip().upper()
    if len(successors := get_global("territory_aliases").get(text, ())) == 1:
        return str(successors[0])
    return text if len(text) <= 2 else _load_codes_by_name().get(_get_name_key(text), text)


def parse_country(text: str) -> str | None:
    """Return the alpha-2 code, or None for a placeholder such as "unknown". Raise `ValueError` for any other text."""
    code = normalize_country(text)
    if code.isascii() and (_get_name_key(code) in _PLACEHOLDERS or code == "N/A"):
        return None
    if code not in _load_codes_by_name().values():
        raise ValueError("is not a country; give its ISO 3166 code, such as DE or DEU, or its English name")
    return code


@cache
def _load_codes_by_name() -> dict[str, str]:
    """Return alpha-2 codes by name key, from ISO 3166 ("Russian Federation") and from CLDR ("Russia")."""
    import pycountry
    from babel import Locale

    names = [(name, code) for code, name in Locale("en").territories.items() if len(code) == 2]
    names += _OTHER_NAMES.items()
    for country in pycountry.countries:
        fields = ("name", "official_name", "common_name")
        names += [(name, country.alpha_2) for field in fields if (name := getattr(country, field, None))]
    return {_get_name_key(name): code for name, code in names}


def _get_name_key(name: str) -> str:
    """Return `name` in upper case without accents, spaces or punctuation."""
    return re.sub(r"[^A-Z0-9]", "", unicodedata.normalize("NFKD", name.replace("&", "and")).upper())
