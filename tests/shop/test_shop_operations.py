"""The shop's uploads, sessions and invoices, from a running `wakeline demo`, with curl and psql."""

import re
from io import BytesIO

import pytest
from PIL import Image

from tests.support.server import bearer
from tests.support.shop import new_orders

YAML = "application/yaml"
THUMBNAILS = "/pictures/thumbnails/"


def picture(format="PNG", mode="RGB", size=(1024, 512), color="red"):
    encoded = BytesIO()
    Image.new(mode, size, color).save(encoded, format)
    return encoded.getvalue()


def test_a_price_sheet_reaches_the_catalogue_and_spares_other_suppliers(curl, psql):
    token = curl("/store/catalog/feed/?limit=1&stop", authorization="").parts[-1]["token"]
    sheet = "id,name,price\nELM-1,Kettle,19.90\nELM-2,Mug,free\nACME-001,Taken,1\n"
    sheet += "ELM-3,Jug,10.90 €\nELM-4,Cup,-1\n"
    answer = curl("/store/catalog/imports/elm/", sheet, content_type="text/csv")
    change, _ = curl(f"/store/catalog/feed/?token={token}", authorization="").parts
    psql("delete from products where supplier = 'elm'")

    assert (answer.status, answer.value["imported"], answer.value["rejected"]) == (201, 1, 4)
    assert [problem["line"] for problem in answer.value["problems"]] == [3, 4, 5, 6]
    reasons = " ".join(problem["reason"] for problem in answer.value["problems"])
    assert re.search("another supplier.*is in €.*must be at least 0", reasons)
    assert not re.search("scope|constraint", reasons)
    assert change["entry"].items() > {"id": "ELM-1", "supplier": "elm", "price": "19.90"}.items()


@pytest.mark.parametrize(
    ("accept", "format"), [("*/*", "WEBP"), ("image/jpeg, image/webp", "JPEG"), ("image/webp", "WEBP")]
)
def test_a_thumbnail_is_the_picture_made_small_in_the_type_that_was_asked_for(curl, accept, format):
    answer = curl(THUMBNAILS, picture(), content_type="image/png", accept=accept, authorization="")
    small = Image.open(BytesIO(answer.body))

    assert (answer.status, answer.headers["content-type"]) == (201, f"image/{format.lower()}")
    assert (small.format, small.size) == (format, (256, 128))
    assert small.getpixel((9, 9))[:3] == pytest.approx((255, 0, 0), abs=5)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (picture, {"content_type": "image/gif"}, 415),
        (lambda: bytes(10 * 2**20 + 1), {}, 413),
        (picture, {"accept": "image/avif"}, 406),
        (lambda: b"no picture", {}, 422),
        (lambda: picture("JPEG")[:900], {}, 422),
        (lambda: picture(mode="1", size=(8000, 8000), color=0), {}, 422),
    ],
    ids=["another type", "too long", "an answer it lacks", "no picture", "half a picture", "too many pixels"],
)
def test_a_thumbnail_that_cannot_be_made_is_refused(curl, body, headers, status):
    assert curl(THUMBNAILS, body(), **{"content_type": "image/png", **headers}).status == status


def test_the_assistant_keeps_each_callers_conversation(curl, psql):
    customer, stranger = bearer("customer"), bearer("stranger")
    (order,) = psql("select id from orders where status = 'shipped' limit 1")
    path = f"/assistant/sessions/{curl('/assistant/sessions/', method='POST', **customer).value['instance']}/"
    for message in ("Where is my order?", f"It is {order}", "And now?"):
        assert curl(path, f"message: {message}", content_type=YAML, **customer).status == 204

    replies = [turn["reply"] for turn in curl(path, **customer).value["turns"]]
    assert replies == ["Which order do you mean? Tell me its number.", *[f"Order {order} is shipped."] * 2]
    assert [curl(path, **stranger).status, curl(path, authorization="").status] == [404, 401]
    assert (
        curl("/assistant/sessions/7f3a9c1e/", "message: Hello", content_type=YAML, **customer).status == 404
    )


def test_an_invoice_has_the_customers_own_letters_and_the_readers_date(curl, psql):
    name = "Łukasz O’Brien 山田 مقهى النخيل מאפיית שלום ร้านกาแฟ"
    (order,) = psql(new_orders(f"{name} <b>", charges=123456, placed_at="'2026-03-02 03:00Z'"))
    psql(f"insert into lines select '{order}', id, 2, price from products where id = 'BRIG-001'")
    facts = (
        "select name, price, to_char(1234.56 + 2 * price, 'FM9,999.00') from products where id = 'BRIG-001'"
    )
    product, price, total = psql(facts)[0].split("|")
    path = f"/billing/invoices/{order}/-0800/"
    answer = curl(path)
    page = " ".join(re.sub("<.*?>", " ", answer.body.decode()).split())

    assert (answer.status, answer.headers["content-type"]) == (200, "text/html; charset=utf-8")
    assert int(answer.headers["content-length"]) == len(answer.body)
    expected = (
        order,
        f"{name} &lt;b&gt;",
        "Date: 2026-03-01",
        f"{product} 2 ${price}",
        "other charges $1,234.56",
        f"Total ${total}",
    )
    assert [text for text in expected if text not in page] == []
    assert curl(path, if_none_match=answer.headers["etag"]).status == 304
    assert [curl(path, authorization="").status, curl(path, **bearer("customer")).status] == [401, 403]
    assert [curl(f"/billing/invoices/{each}/").status for each in ("none/Z", f"{order}/soon")] == [404, 404]
