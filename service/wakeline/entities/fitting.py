"""Numbers as a column stores them. Postgres would round what does not fit, without a word."""

from decimal import MAX_PREC, Context, Decimal

from wakeline.entities.columns import Column

_EXACT = Context(prec=MAX_PREC)
_MOST_DIGITS = 1000
# Binary arithmetic leaves 0.30000000000000004 for 0.3. So many places past the scale, digits are such dust.
_DUST_PLACES = 9


def fit_number(number: Decimal, column: Column) -> str:
    """The text to hand to Postgres. Raises `ValueError` if the column cannot hold the number."""
    if abs(number.adjusted()) > _MOST_DIGITS:
        raise ValueError(f"is out of range for {column.type}")
    if column.bits:
        bound = 2 ** (column.bits - 1)
        if not -bound <= number < bound:
            raise ValueError(f"is out of range. It must be from {-bound} to {bound - 1}")
        if number != int(number):
            raise ValueError("is not a whole number")
        return str(int(number))
    if column.scale is not None:
        rounded = _EXACT.quantize(number, Decimal(1).scaleb(-column.scale))
        if rounded != number and _EXACT.subtract(number, rounded).adjusted() >= -column.scale - _DUST_PLACES:
            raise ValueError(f"has more decimal places than the {column.scale} that are kept. Round it")
    return str(number)
