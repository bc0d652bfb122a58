"""The signs and codes that stand beside an amount."""

import re

from msgspec import Struct

_SIGNS = {
    "USD": "$ US$", "CAD": "$ C$ CA$", "AUD": "$ A$ AU$", "NZD": "$ NZ$", "SGD": "$ S$", "HKD": "$ HK$",
    "MXN": "$ MX$", "BRL": "R$", "EUR": "€", "GBP": "£", "CHF": "Fr.", "SEK": "kr kr.", "NOK": "kr kr.",
    "DKK": "kr kr.", "PLN": "zł", "CZK": "Kč", "HUF": "Ft", "JPY": "¥ 円 JP¥", "CNY": "¥ 元 CN¥", "INR": "₹",
    "KRW": "₩", "THB": "฿", "ILS": "₪", "TRY": "₺", "UAH": "₴", "RUB": "₽", "VND": "₫", "PHP": "₱",
    "NGN": "₦", "ZAR": "",
}  # fmt: skip
_NARROW = str.maketrans("＄￡￥", "$£¥")

SIGN = rf"(?:[A-Z]{{0,3}}[$£¤¥￡￥＄฿\u20a0-\u20cf]|kr\.?|zł|Kč|Ft|Fr\.|円|元|{'|'.join(_SIGNS)})"
_ENDING = re.compile(rf"(.+?)[\s,(\[]+(?:in )?({SIGN})[)\]]?")


class Money(Struct, frozen=True):
    """How the database reads and prints its type `money`."""

    sign: str = "$"
    mark: str = "."
    places: int = 2

    @classmethod
    def like(cls, one: str, places: int) -> "Money":
        """`one` is how it prints the amount 1."""
        before, mark, after = re.fullmatch(r"(\D*)1(?:(\D+)0+)?(\D*)", one).groups()  # type: ignore[union-attr]
        return cls((before + after).strip(), mark or ".", places)

    def is_signed(self, text: str) -> bool:
        """Whether the text has this sign, and not a longer one such as R$ that ends in it."""
        return bool(re.search(rf"(?<![A-Z]){re.escape(self.sign)}", text))


def is_same_currency(one: str, other: str) -> bool:
    """Whether two signs or codes can mean one currency, as $ and CAD can."""
    return bool(_codes(one) & _codes(other))


def split_heading(heading: str) -> tuple[str, str | None]:
    """`Price (€)` is the name `Price` and the currency `€`."""
    found = _ENDING.fullmatch(heading)
    return (found[1], found[2]) if found else (heading, None)


def currency_in_name(name: str) -> str | None:
    """`price_usd` is in USD. `last_try` is not in Turkish lira."""
    _, joined, code = name.upper().rpartition("_")
    return code if joined and code in _SIGNS and code not in ("TRY", "PHP") else None


def _codes(sign: str) -> set[str]:
    sign = sign.translate(_NARROW)
    return {code for code, signs in _SIGNS.items() if sign in signs.split()} or {sign}
