"""The catalogue, and the orders that are taken in it."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.shop_pages import (
    BATCH,
    FEEDS,
    PHONE,
    add,
    count,
    credential,
    fits,
    keys,
    lose_reply,
    press,
    retry_now,
    visit,
)
from tests.support.server import WAKELINE
from tests.support.shop import ORDERS

FILL_DISK = """() => {
    const { put } = IDBObjectStore.prototype;
    window.freeSpace = () => { IDBObjectStore.prototype.put = put };
    IDBObjectStore.prototype.put = () => { throw new DOMException("", "QuotaExceededError") };
}"""


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    return page.locator("#products h2")


def pick(page, *products):
    for product in products:
        expect(search(page, product)).to_have_count(1)
        press(page.locator("#products"), "Add")


def take_order(page, *products, customer="Dock Deli"):
    pick(page, *products)
    press(page.locator("search"), "Order")
    page.get_by_label("Customer").select_option(label=customer)
    press(page, "Place order")
    expect(page.locator("#basket-lines li")).to_have_count(0)


def go_offline(page):
    page.route("**/_wakeline/{feeds,batch}", lambda route: route.abort())
    retry_now(page)
    expect(page.locator("#connection")).to_have_text("Offline")


def go_online(page):
    page.unroute_all(behavior="ignoreErrors")
    retry_now(page)


@pytest.fixture
def as_rep(psql):
    """The end of a catalogue's address, for a rep with two customers, a dibber and a trowel."""
    psql("""
        insert into customers (name, rep_id)
        values ('Dock Deli', 'north'), ('Dock Inn', 'north');
        insert into products
        values ('OWN-1', 'own', 'Dibber', null, 2.05), ('OWN-2', 'own', 'Trowel', null, 100);
    """)
    return f"/catalogue.html#credential={credential('north', 'rep')}"


def placed(psql, customer="Dock Deli"):
    return psql(f"""
        select product_id, quantity, total from {ORDERS} left join lines on order_id = id
        where customer = '{customer}' order by 1
    """)


def test_a_search_finds_what_a_keyboard_can_type_and_brings_it_into_view(device, demo, psql):
    name = "<b>Baker’s</b> Smørrebrød brûlée " + "W" * 100
    page = visit(device(viewport=PHONE), f"{demo.url}/catalogue.html")
    found = search(page, "SMORREBROD baker's brulee")
    expect(page.locator("#found")).to_have_text("No product matches.")
    add(psql, name, supplier="<i>")
    expect(found).to_have_text([name])
    assert (page.locator("main").locator("b, i").count(), fits(page.locator("html"))) == (0, True)

    expect(search(page, "")).to_have_count(48)
    found.last.scroll_into_view_if_needed()
    expect(found).to_have_count(96)
    search(page, "small")
    small = psql(
        """select name from products where name like '%small' order by plain(name) collate "C" limit 48"""
    )
    expect(found).to_have_text(small)
    expect(found.first).to_be_in_viewport()


def test_it_opens_offline_with_pictures_and_places_what_was_ordered_there_once(device, link, psql, as_rep):
    """G14, G15"""
    context = device(service_workers="allow")
    page = visit(context, link.url + as_rep)
    expect(page.locator("#availability")).to_have_text("Ready to open offline, with its pictures.")
    link.unplug()
    page.reload()
    expect(page.locator("#connection")).to_have_text("Offline")
    expect(page.locator("#product-count")).to_have_text(count(psql))
    expect(search(page, "whisk")).not_to_have_count(0)
    page.locator("#products img").evaluate_all("images => Promise.all(images.map((image) => image.decode()))")

    expect(search(page, "dibber")).to_have_count(1)
    keys(
        page,
        "Tab",
        "Tab",
        "Enter",
        "Enter",
        "Shift+Tab",
        "Enter",
        "Tab",
        "Tab",
        "Tab",
        *"Dock",
        "Tab",
        "Enter",
    )
    expect(page.locator("#latest li").first).to_contain_text(re.compile(r"Dock Deli.*queued\$4.10"))
    page.reload()
    expect(page.locator("#notices")).to_contain_text("The order for Dock Deli is queued")

    context.route(BATCH, lose_reply, times=1)
    link.plug()
    with context.expect_event("response", lambda response: response.url.endswith("/batch")):
        retry_now(page)
    expect(page.locator("#latest li").first).to_contain_text(re.compile(r"Dock Deli.*pending\$4.10"))
    expect(page.locator("#notices")).to_be_empty()
    assert placed(psql) == ["OWN-1|2|410"]


def test_it_opens_at_once_while_requests_hang(device, demo, psql):
    context = device(service_workers="allow")
    page = visit(context, f"{demo.url}/catalogue.html")
    expect(page.locator("#availability")).to_contain_text("Ready to open offline")
    asked = []
    context.route("**", lambda route: asked.append(route))
    page.reload()

    expect(page.locator("#product-count")).to_have_text(count(psql))
    expect(page.locator("#connection")).to_have_text("Connecting…")
    assert {route.request.url for route in asked} <= {f"{demo.url}/_wakeline/feeds"}
    page.close()
    context.unroute_all(behavior="ignoreErrors")


def test_every_price_that_has_changed_is_shown_before_an_order_is_placed(device, demo, psql, as_rep):
    page = visit(device(viewport=PHONE), demo.url + as_rep)
    go_offline(page)
    take_order(page, "dibber", "trowel")
    psql("update products set price = case id when 'OWN-1' then 1.95 else 300 end where supplier = 'own'")
    go_online(page)
    changes = ["from $2.05 to $1.95", "from $100.00 to $300.00", "from $102.05 to $301.95"]
    expect(page.locator("#notices")).to_contain_text(re.compile(".*".join(map(re.escape, changes))))

    press(page, "Edit it")
    expect(page.locator("#basket :is(.changed, #total-change)")).to_contain_text(changes)
    press(page, "Place order")
    expect(page.locator("#order-problem")).to_have_text("Accept the new prices first.")
    assert (placed(psql), fits(page.locator("#basket"))) == ([], True)

    press(page, "Accept the new prices")
    psql("update products set price = 2 where id = 'OWN-1'")
    expect(page.locator("#basket .changed")).to_have_text(["Changed from $1.95 to $2.00"])
    press(page, "Accept the new prices")
    press(page, "Place order")
    expect(page.locator("#latest li").first).to_contain_text(re.compile(r"Dock Deli.*pending\$302.00"))
    assert placed(psql) == ["OWN-1|1|30200", "OWN-2|1|30200"]


def test_each_refused_order_is_put_right_alone_and_none_is_lost_by_one_tap(device, demo, psql, as_rep):
    page = visit(device(), demo.url + as_rep)
    go_offline(page)
    for customer in "Dock Deli", "Dock Inn":
        take_order(page, "dibber", customer=customer)
        press(page, "Close")
    pick(page, "trowel")
    psql("update products set price = 3 where id = 'OWN-1'")
    go_online(page)

    for customer in "Dock Inn", "Dock Deli":
        notice = page.locator(".notice", has_text=f"{customer} was refused")
        press(notice, "Dismiss")
        press(page, "Keep it")
        press(notice, "Edit it")
        press(page, "Accept the new prices")
        press(page, "Place order")
        expect(page.locator("#latest li").first).to_contain_text(re.compile(f"{customer}.*pending"))
        assert placed(psql, customer) == ["OWN-1|1|300"]
    expect(page.locator("#basket-lines li")).to_contain_text(["Trowel"])


def test_a_waiting_order_stays_with_its_customer_through_a_rename(device, demo, psql, as_rep):
    page = visit(device(), demo.url + as_rep)
    go_offline(page)
    take_order(page, "dibber")
    psql("update customers set name = 'Pier Deli' where name = 'Dock Deli'")
    go_online(page)

    expect(page.locator("#latest li").first).to_contain_text(re.compile("Pier Deli.*pending"))
    assert psql("select from customers where name = 'Dock Deli'") == []


def test_a_failure_of_the_shop_is_called_that_and_the_order_can_be_opened_and_cancelled(
    device, demo, psql, as_rep
):
    page = visit(device(), demo.url + as_rep)
    psql("alter table products rename price to cost")
    try:
        take_order(page, "dibber")
        expect(page.locator("#notices")).to_contain_text("The shop has failed")
        press(page.locator("#notices"), "Open")
        expect(page.locator("#waiting")).to_contain_text("1 × Dibber, $2.05")
        press(page, "Cancel it")
        press(page, "Discard it")
        expect(page.locator("#notices")).to_be_empty()
    finally:
        psql("alter table products rename cost to price")
    expect(page.locator("#connection")).to_have_text("Live")
    assert placed(psql) == []


def test_an_order_outlasts_signing_out_offline_just_after_a_launch(device, link, psql, as_rep):
    """G15, G17"""
    page = visit(device(service_workers="allow"), link.url + as_rep)
    expect(page.locator("#availability")).to_contain_text("Ready to open offline")
    link.unplug()
    take_order(page, "dibber")
    page.add_init_script("""addEventListener("DOMContentLoaded", () => {
        window.launches = sessionStorage.launches = Number(sessionStorage.launches ?? 0) + 1;
        document.getElementById("sign-out").click();
    })""")
    page.reload()
    # Signing out loads the page again. Chromium may never close a page that is in the middle of that.
    page.wait_for_function("() => window.launches === 2")
    expect(page.locator("#sign-in")).to_contain_text("keeps 1 unsent change of yours")

    other = page.context.new_page()
    page.close()
    other.goto(f"{link.url}/catalogue.html")
    press(other, "Sign in to order")
    other.get_by_label("Credential").fill(credential("north", "rep"))
    keys(other, "Enter")
    expect(other.locator("#notices")).to_contain_text("The order for Dock Deli is queued")
    assert other.locator("#customer option").count() == 1

    link.plug()
    retry_now(other)
    expect(other.locator("#latest li").first).to_contain_text(re.compile("Dock Deli.*pending"))
    assert placed(psql) == ["OWN-1|1|205"]


def test_a_phone_shows_who_is_signed_in_the_last_product_and_a_picture_for_each(device, demo, psql, as_rep):
    psql("insert into products values ('OWN-3', 'own', 'Tongs', 'Tea', 1, '/images/none.svg')")
    page = visit(device(viewport=PHONE), demo.url + as_rep)
    expect(page.locator("#user")).to_be_in_viewport()
    go_offline(page)
    take_order(page, "dibber")
    press(page, "Close")
    expect(search(page, "own-3")).to_have_count(1)
    expect(page.locator("#products img")).to_have_attribute("src", "/images/leaf.svg")

    expect(search(page, "whisk")).to_have_count(12)
    page.evaluate("scrollTo(0, 1e6)")
    last, notices = page.locator("#products li").last.bounding_box(), page.locator("#notices").bounding_box()
    assert last["y"] + last["height"] <= notices["y"]


def test_an_order_taken_after_a_sign_in_has_ended_waits_for_the_same_rep(device, demo, psql, as_rep):
    """G15"""
    page = visit(device(), demo.url + as_rep)
    expect(page.locator("#customer")).to_contain_text("Dock Deli")

    def come_back(address):
        page.goto("about:blank")
        page.goto(demo.url + address)

    come_back(f"/catalogue.html#credential={credential('north', 'rep', lifetime=-1)}")
    notices = page.locator("#notices")
    expect(notices).to_contain_text("Your sign-in has ended")
    take_order(page, "dibber")
    expect(notices).to_contain_text("The order for Dock Deli is queued")

    come_back(f"/catalogue.html#credential={demo.credential}")
    expect(page.locator("#latest li")).not_to_have_count(0)
    expect(notices).to_be_empty()
    assert placed(psql) == []

    come_back(as_rep)
    expect(page.locator("#latest li").first).to_contain_text(re.compile(r"Dock Deli.*pending\$2.05"))
    expect(notices).to_be_empty()
    assert placed(psql) == ["OWN-1|1|205"]


def test_it_says_what_is_missing_and_why_and_takes_that_back(device, demo, psql):
    psql("insert into products select 'BULK-' || n, 'bulk', 'Peg', null, 1 from generate_series(1, 2000) n")
    context, state = device(), {}

    def answer(route):
        if state:
            return route.fulfill(status=503, json={"code": "UNAVAILABLE", "message": "Try token=abc later."})
        state["cut"] = whole = route.fetch().text()
        return route.fulfill(content_type="application/x-ndjson", body=whole[: whole.index("BULK-999")])

    context.route(FEEDS, answer)
    page = visit(context, f"{demo.url}/catalogue.html", "Shop unavailable")
    expect(page.locator("#availability")).to_have_text("This device has only part of the catalogue so far.")
    search(page, "DUNM-001")
    expect(page.locator("#found")).to_have_text("No product matches so far.")

    page.evaluate(FILL_DISK)
    context.unroute(FEEDS)
    retry_now(page)
    expect(page.locator("#notices")).to_contain_text("This device is full.")
    expect(page.locator("#connection")).to_have_text("Stopped")

    page.evaluate("freeSpace()")
    press(page, "Try again")
    expect(page.locator("#found")).to_have_text("Showing 1 of 1 product.")
    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.locator("#notices")).to_be_empty()


def test_a_relaunch_downloads_only_changes_and_after_410_shows_the_old_copy_meanwhile(device, demo, psql):
    """G8"""
    context = device()
    page = visit(context, f"{demo.url}/catalogue.html")
    page.goto("about:blank")
    add(psql, "Zither, old")
    page.goto(f"{demo.url}/catalogue.html")
    expect(search(page, "zither")).to_have_text(["Zither, old"])
    expect(page.locator("#downloaded")).to_have_text(re.compile(r"^(\d+ B|\d\.\d kB)$"))

    page.goto("about:blank")
    psql("delete from products where name = 'Zither, old'")
    add(psql, "Zither, new")
    subprocess.run([WAKELINE, "prune", "--keep", "0s", "--database", demo.database_url], check=True)
    held = []
    page.route(FEEDS, lambda route: held.append(route))
    page.route(FEEDS, lambda route: route.continue_(), times=1)
    page.clock.set_fixed_time("2099-01-01")
    page.goto(f"{demo.url}/catalogue.html")
    while not held:
        page.wait_for_timeout(10)
    expect(search(page, "zither")).to_have_text(["Zither, old"])
    expect(page.locator("#synced-at")).to_contain_text(psql("select extract(year from now())")[0])

    page.route(FEEDS, lambda route: route.continue_())
    held[0].continue_()
    expect(search(page, "zither")).to_have_text(["Zither, new"])
