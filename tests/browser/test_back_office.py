import json
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.server import bearer

MARKUP = '<img src="x" onerror="alert(1)"><b>&amp;</b>'
NEWEST = """
    select '#' || left(id, 8) from orders where status <> 'cancelled'
    order by placed_at desc, id desc limit 100
"""


@pytest.fixture
def window(device, demo):
    def open_one(url=demo.url, **options):
        page = device(**options).new_page()
        page.goto(f"{url}/#credential={demo.credential}")
        expect(page.locator("#connection")).to_have_text("Live")
        return page

    return open_one


def place(psql, customer):
    psql(f"insert into orders (customer, total) values ('{customer}', 1250)")


def row(page, customer):
    return page.locator("#orders tr", has_text=customer)


def press(scope, name):
    scope.get_by_role("button", name=name).click()


def dollars(cents):
    return f"${int(cents) / 100:,.2f}"


def test_a_change_in_psql_or_in_one_window_shows_in_both_with_no_reload(window, psql):
    windows = first, second = window(), window()
    loads = []
    for page in windows:
        page.on("load", lambda page: loads.append(page))

    place(psql, "From psql")
    for page in windows:
        expect(page.locator("#orders tr").first).to_contain_text("From psql")

    first.get_by_label("Customer").fill("From a window")
    first.get_by_label("Total").fill("19.99")
    press(first, "Create order")
    press(row(second, "From a window"), "Approve")
    for page in windows:
        expect(row(page, "From a window").locator(".status, .amount")).to_have_text(["approved", "$19.99"])

    press(row(first, "From psql"), "Cancel")
    press(first.get_by_role("dialog"), "Cancel the order")
    for page in windows:
        expect(row(page, "From psql")).to_have_count(0)
        expect(page.locator("#orders .number")).to_have_text(psql(NEWEST))
    assert psql("select status from orders where customer = 'From psql'") == ["cancelled"]
    assert not loads


def test_the_list_is_the_newest_hundred_after_most_of_it_has_left(window, psql):
    psql("""
        insert into orders (customer, total, placed_at)
        select 'Rush', n, now() + n * interval '1 second' from generate_series(1, 200) n
    """)
    page = window()
    psql("""
        update orders set status = 'cancelled' where customer = 'Rush' and total > 160;
        update orders set placed_at = '2001-01-01' where customer = 'Rush' and total between 121 and 160;
    """)

    expect(page.locator("#orders .number")).to_have_text(psql(NEWEST))


def test_a_conflict_is_shown_and_the_history_says_who_was_first(window, psql):
    place(psql, "Contested")
    page = window()
    press(row(page, "Contested"), "Approve")
    expect(row(page, "Contested")).to_contain_text("approved")
    press(row(page, "Contested"), "Cancel")
    psql(
        "set wakeline.actor = 'warehouse'; update orders set status = 'shipped' where customer = 'Contested'"
    )
    press(page.get_by_role("dialog"), "Cancel the order")

    expect(page.locator("#notices")).to_contain_text("Someone else was first")
    assert psql("select status from orders where customer = 'Contested'") == ["shipped"]
    press(row(page, "Contested"), "History")
    states = page.get_by_role("dialog").get_by_role("listitem")
    expect(states.locator(".badge")).to_have_text(["shipped", "approved", "pending"])
    expect(states).to_contain_text(["by warehouse", "by demo", "in the database"])


def test_the_export_is_drawn_part_by_part_and_says_when_it_is_cut(window, psql):
    page = window()
    revenues = psql("""
        set timezone = 'UTC';
        select sum(total) from orders
        where status <> 'cancelled' and placed_at >= date_trunc('month', now()) - interval '11 months'
        group by date_trunc('month', placed_at) order by date_trunc('month', placed_at)
    """)
    expect(page.locator("#export-outcome")).to_contain_text(dollars(sum(map(int, revenues))))
    expect(page.locator("#months .amount")).to_contain_text([dollars(cents) for cents in revenues])

    part = {"month": f"{datetime.now(UTC):%Y-%m}", "orders": 1, "revenue": 700}
    body = json.dumps({"chunk": part}) + "\n"
    page.route("**/exports/", lambda route: route.fulfill(content_type="application/x-ndjson", body=body))
    press(page, "Run export")
    expect(page.locator("#export-outcome")).to_contain_text("did not finish")
    expect(page.locator("#months .amount")).to_have_text([""] * 11 + ["$7.00"])


def test_the_sample_sheet_is_imported_and_its_rejected_rows_are_listed(window, psql):
    page = window()
    with page.expect_download() as sample:
        page.get_by_role("link", name="Get a sample").click()
    page.get_by_label("Sheet", exact=True).set_input_files(sample.value.path())
    press(page, "Upload")

    expect(page.locator("#sheet-outcome")).to_have_text("4 rows imported, 2 rejected.")
    expect(page.locator("#rejected-rows li")).to_contain_text(["Line 6, price", "Line 7"])
    assert psql("select price from products where id = 'ACME-121'") == ["24.00"]

    workbook = {"name": "prices.csv", "mimeType": "text/csv", "buffer": b"PK\x03\x04\x00\x00"}
    page.get_by_label("Sheet", exact=True).set_input_files(workbook)
    press(page, "Upload")
    expect(page.locator("#sheet-outcome")).to_contain_text("The upload failed.")
    expect(page.locator("#rejected-rows li")).to_have_count(0)


def test_stored_text_stays_text_and_fits_a_phone(window, psql):
    customer = MARKUP + "W" * 150
    place(psql, customer)
    page = window(viewport={"width": 320, "height": 640})
    expect(page.locator("#orders .customer").first).to_have_text(customer)

    for action in ("History", "Cancel"):
        press(row(page, MARKUP), action)
        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text(f"{customer}, $12.50")
        assert page.locator("main, dialog").locator("img, b").count() == 0
        assert dialog.evaluate("node => node.scrollWidth <= node.clientWidth")
        page.keyboard.press("Escape")
    for part in ("html", "#order-list"):
        assert page.locator(part).evaluate("node => node.scrollWidth <= node.clientWidth")


def test_an_order_is_placed_approved_and_cancelled_by_keyboard_alone(window, psql):
    page = window()

    def keys(*names):
        for name in names:
            page.keyboard.press(name)

    def button(name):
        return row(page, "Typed").get_by_role("button", name=name)

    keys("Tab", "Tab", "Tab", *"Typed", "Tab", "5", "Enter")
    expect(button("Approve")).to_be_visible()
    expect(page.get_by_label("Customer")).to_be_empty()
    keys("Tab", "Tab", "Tab", "Tab")
    place(psql, "Meanwhile")
    expect(row(page, "Meanwhile")).to_be_visible()
    expect(button("Approve")).to_be_focused()

    keys("Enter")
    expect(button("History")).to_be_focused()
    keys("Tab", "Enter", "Tab", "Enter")
    expect(row(page, "Typed")).to_have_count(0)
    expect(page.locator("#orders :focus")).to_have_text("History")


def test_the_page_says_when_it_is_offline_and_catches_up_by_itself(window, link, psql):
    page = window(link.url)
    link.unplug()
    expect(page.locator("#connection")).to_have_text("Offline")
    place(psql, "During the outage")
    link.plug()

    expect(row(page, "During the outage")).to_be_visible()
    expect(page.locator("#connection")).to_have_text("Live")


def test_a_refused_credential_leads_to_signing_in(device, demo):
    page = device().new_page()
    page.goto(f"{demo.url}/#credential={bearer('visitor')['authorization'].removeprefix('Bearer ')}")
    expect(page.locator("#sign-in-problem")).not_to_be_empty()
    assert page.url == f"{demo.url}/"

    page.get_by_label("Staff credential").fill(demo.credential)
    press(page, "Sign in")
    expect(page.locator("#orders tr")).to_have_count(100)
