"""A stand-in for a billing provider: a server on loopback that prints invoices."""

import hashlib
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import getproxies

import msgspec
from msgspec import Struct

URL_VARIABLE = "SHOP_BILLING_URL"
KEY_VARIABLE = "SHOP_BILLING_KEY"

# An invoice is a page, so the reader's browser sets each name in its own script, and can print it.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Invoice {order}</title>
<style>
  body {{ max-width: 44rem; margin: 3rem auto; padding: 0 1rem; font: 1rem/1.5 system-ui, sans-serif; }}
  table {{ width: 100%; margin-top: 2rem; border-collapse: collapse; }}
  th, td {{ padding: 0.4rem; border-bottom: 1px solid #ccc; text-align: right; }}
  :is(th, td):first-child {{ text-align: left; }}
  tr:last-child {{ font-weight: bold; }}
</style>
<h1>Invoice from the Wakeline shop</h1>
<p>Customer: <bdi>{customer}</bdi><br>Order: {order}<br>Date: {day}</p>
<table>
<tr><th>Item</th><th>Quantity</th><th>Price</th><th>Amount</th></tr>
{rows}
</table>
"""


class Item(Struct):
    name: str
    quantity: int
    price: int


class Invoice(Struct):
    """Amounts are in cents."""

    order: str
    customer: str
    day: date
    items: list[Item]
    charges: int


@contextmanager
def billing_provider() -> Iterator[None]:
    """Runs it, with its address and key in the environment, where a real provider's would be."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as server:
        os.environ[URL_VARIABLE] = f"http://127.0.0.1:{server.server_port}"
        os.environ[KEY_VARIABLE] = secrets.token_hex()
        if (exempt := getproxies().get("no", "")) != "*":
            os.environ["no_proxy"] = f"{exempt},127.0.0.1"  # The machine's proxy could not reach it.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Provider(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if not secrets.compare_digest(
            self.headers.get("x-api-key", "").encode(), os.environ[KEY_VARIABLE].encode()
        ):
            self.send_error(401)
            return
        body = self.rfile.read(int(self.headers["content-length"]))
        page = _printed(msgspec.json.decode(body, type=Invoice)).encode()
        self.send_response(200)
        self.send_header("content-type", "text/html; charset=utf-8")
        self.send_header("content-length", str(len(page)))
        self.send_header("etag", f'"{hashlib.sha256(page).hexdigest()[:32]}"')
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, format: str, *arguments: object) -> None:
        """The terminal is the shop's."""


def _printed(invoice: Invoice) -> str:
    rows = [
        (item.name, f"{item.quantity:,}", _money(item.price), _money(item.quantity * item.price))
        for item in invoice.items
    ]
    if charges := invoice.charges:
        rows.append(("Delivery and other charges" if charges > 0 else "Discount", "", "", _money(charges)))
    rows.append(
        ("Total", "", "", _money(charges + sum(item.quantity * item.price for item in invoice.items)))
    )
    cells = ("".join(f"<td><bdi>{escape(text)}</bdi></td>" for text in row) for row in rows)
    return _PAGE.format(
        order=escape(invoice.order),
        customer=escape(invoice.customer),
        day=invoice.day,
        rows="\n".join(f"<tr>{each}</tr>" for each in cells),
    )


def _money(cents: int) -> str:
    return f"{'-' * (cents < 0)}${abs(cents) // 100:,}.{abs(cents) % 100:02}"
