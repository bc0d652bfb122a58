"""Made-up orders and products. They are the same in every new shop, apart from the dates."""

from datetime import datetime, timedelta
from decimal import Decimal
from itertools import product
from random import Random
from typing import Any

_ORDERS = 3000
_SPAN = timedelta(days=400)
_PLACES = (
    "Harbour",
    "Hillside",
    "Old Mill",
    "Riverside",
    "Station",
    "Orchard",
    "Lighthouse",
    "Market Square",
)
_TRADES = ("Bakery", "Café", "Bistro", "Hotel", "Canteen", "Tea Room", "Deli", "Crêperie", "Guest House")
_SUPPLIERS = ("acme", "brightwell", "cobalt", "dunmore")
_SIZES = {"small": 1.0, "medium": 1.4, "large": 1.9}
_GOODS = {
    "Cookware": (
        ("Copper", "Cast-iron", "Steel", "Enamel"),
        ("saucepan", "skillet", "stockpot", "wok", "kettle"),
        38,
    ),
    "Bakeware": (
        ("Tin", "Silicone", "Glass", "Ceramic"),
        ("loaf pan", "pie dish", "ramekin", "tray", "mould"),
        12,
    ),
    "Tableware": (
        ("Porcelain", "Stoneware", "Slate", "Bamboo"),
        ("plate", "bowl", "mug", "platter", "jug"),
        9,
    ),
    "Utensils": (
        ("Beech", "Olivewood", "Steel", "Nylon"),
        ("spoon", "spatula", "ladle", "whisk", "tongs"),
        5,
    ),
    "Linen": (
        ("Striped", "Checked", "Plain", "Waffle"),
        ("apron", "napkin", "towel", "tablecloth", "mitt"),
        11,
    ),
    "Storage": (("Glass", "Steel", "Clay", "Oak"), ("jar", "canister", "bread bin", "caddy", "crock"), 14),
    "Coffee": (("Light", "Dark", "Decaf", "Crème"), ("beans", "espresso", "filter", "pods", "cold brew"), 8),
    "Tea": (
        ("Green", "Black", "White", "Smoked"),
        ("leaf tea", "tea bags", "chai", "blend", "tea pearls"),
        6,
    ),
}


def sample_orders(now: datetime) -> list[dict[str, Any]]:
    random = Random(1)
    orders = []
    for _ in range(_ORDERS):
        age = _SPAN * random.random() ** 1.25  # Business is growing.
        status = "shipped" if age.days >= 4 else random.choice(("pending", "approved"))
        orders.append(
            {
                "id": random.randbytes(16).hex(),
                "customer": f"{random.choice(_PLACES)} {random.choice(_TRADES)}",
                "status": "cancelled" if random.random() < 0.04 else status,
                "total": round(random.lognormvariate(8.8, 0.7)),
                "placed_at": now - age,
            }
        )
    return orders


def sample_products() -> list[dict[str, Any]]:
    random = Random(2)
    goods = [
        (f"{kind} {thing}, {size}", category, base * factor * random.uniform(0.85, 1.15))
        for category, (kinds, things, base) in _GOODS.items()
        for kind, thing, (size, factor) in product(kinds, things, _SIZES.items())
    ]
    random.shuffle(goods)
    return [
        {
            "id": f"{supplier[:4].upper()}-{number:03}",
            "supplier": supplier,
            "name": name,
            "category": category,
            "price": Decimal(f"{price:.1f}0"),
        }
        for turn, supplier in enumerate(_SUPPLIERS)
        for number, (name, category, price) in enumerate(goods[turn :: len(_SUPPLIERS)], start=1)
    ]
