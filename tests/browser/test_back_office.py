"""The back office. Most tests share one page, since opening it costs more than they do."""

import json
import os
import re
from csv import DictReader
from datetime import UTC, datetime

import pytest
import xlsxwriter
from playwright.sync_api import expect

from tests.browser.shop_pages import (
    BATCH,
    FEEDS,
    PHONE,
    credential,
    fits,
    keys,
    lose_reply,
    press,
    retry_now,
    visit,
)
from tests.support.shop import ORDERS, customer, new_orders

MARKUP = '<img src="x" onerror="alert(1)"><b>&amp;</b>'
STATUSES = ("pending", "approved", "shipped", "cancelled")
RESET = """() => {
    const form = document.getElementById("filters");
    const before = String(new URLSearchParams(new FormData(form)));
    form.reset();
    if (before !== String(new URLSearchParams(new FormData(form)))) form.dispatchEvent(new Event("input"));
    document.getElementById("order-list").scrollTop = 0;
}"""


@pytest.fixture(scope="module")
def _open_office(browser, demo):
    context = browser.new_context(locale="en-US", has_touch=True, viewport={"width": 1280, "height": 800})
    uncaught = []
    context.on("weberror", lambda failure: uncaught.append(failure.error))
    yield visit(context, f"{demo.url}/#credential={demo.credential}")
    context.close()
    assert not uncaught


@pytest.fixture
def office(_open_office):
    page = _open_office
    yield page
    page.unroute_all(behavior="ignoreErrors")
    page.mouse.move(0, 0)
    keys(page, "Escape")
    page.evaluate(RESET)
    expect(page.locator("#connection")).to_have_text("Live")


def place(psql, *names):
    for name in names:
        psql(new_orders(name, charges=1250))


def row(page, customer):
    return page.locator("#orders tr", has_text=customer)


def status_of(psql, customer):
    return psql(f"select status from {ORDERS} where customer = '{customer}'")[0]


def shows(page, psql, where="true", order="placed_at desc, orders.id desc"):
    """Waits until the list and its counts are those of a SELECT."""
    orders = f"{ORDERS} where {where}"
    numbers = psql(f"select '#' || left(orders.id, 8) from {orders} order by {order} limit 50")
    expect(page.locator("#orders .number")).to_have_text(numbers)
    total = int(psql(f"select count(*) from {orders}")[0])
    expect(page.locator("#shown")).to_contain_text(f"of {total:,} order")


def centre_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def upload(page, sheet):
    page.locator("#sheet").set_input_files(sheet)
    page.get_by_label("Supplier").select_option("acme")
    press(page, "Upload")
    return page.locator("#upload-outcome")


def csv(text):
    return {"name": "prices.csv", "mimeType": "text/csv", "buffer": text.encode()}


def test_the_list_is_in_the_servers_order_and_counts_what_lies_beyond_it(office, psql):
    psql(new_orders("Long ago", 46, placed_at="'2001-01-01'"))
    psql(new_orders("Rush", 300, status="'shipped'", placed_at="clock_timestamp()"))
    shows(office, psql)
    counts = [psql(f"select count(*) from orders where status = '{status}'")[0] for status in STATUSES]
    expect(office.locator(".statuses span")).to_have_text(
        [f"{int(each):,}" for each in (sum(map(int, counts)), *counts)]
    )

    psql("update lines set quantity = quantity + 1 where order_id < '1'")
    (revenue,) = psql(
        f"select to_char(sum(total) / 100.0, 'FM$9,999,990.00') from {ORDERS} where status = 'shipped'"
    )
    expect(office.locator("#sum-shipped")).to_have_text(revenue)
    office.get_by_label("Sort").select_option("By customer")
    shows(office, psql, order="customer, orders.id")

    office.get_by_label("Cancelled").check()
    office.get_by_label("Sort").select_option("Largest first")
    shows(office, psql, "status = 'cancelled'", "total desc, orders.id desc")
    office.get_by_label("Pending").check()
    office.get_by_label("Sort").select_option("Oldest first")
    expect(office.locator("#orders .placed").first).to_contain_text(re.compile("200[01]"))


def test_pages_are_turned_by_number_and_one_that_empties_gives_way_to_the_last(office, psql):
    ids = sorted(psql(new_orders("Bulk", 420)), reverse=True)
    office.locator("#search").fill("bulk")
    office.get_by_label("Pending").check()
    shown, numbers = office.locator("#shown"), office.locator("#orders .number")
    expect(shown).to_have_text("1–50 of 420 orders")

    press(office, "Page 9")
    expect(shown).to_have_text("401–420 of 420 orders")
    expect(numbers).to_have_text([f"#{id[:8]}" for id in ids[400:]])
    expect(office.locator("#pages > *")).to_have_text(["1", "…", "8", "9"])
    expect(office.get_by_label("Page 9")).to_be_focused()

    psql(
        f"update orders set status = 'cancelled' where customer_id = {customer('Bulk')} and id < '{ids[19]}'"
    )
    expect(shown).to_have_text("1–20 of 20 orders")
    expect(numbers).to_have_text([f"#{id[:8]}" for id in ids[:20]])


def test_the_list_is_downloaded_as_it_is_filtered(office, psql):
    psql(new_orders("=Sheet Café", 60, charges=1250) + new_orders("=Sheet Café", status="'shipped'"))
    office.locator("#search").fill("cafe sheet")
    office.get_by_label("Pending").check()
    with office.expect_download() as sheet:
        press(office, "Download")
    rows = list(DictReader(sheet.value.path().read_text("utf-8-sig").splitlines()))

    assert [(each["customer"], each["dollars"]) for each in rows] == [("'=Sheet Café", "12.50")] * 60


def test_the_list_is_of_all_reps_once_the_chosen_one_is_deleted(office, psql):
    psql("insert into reps values ('isles', 'Isles region')")
    office.get_by_label("Rep", exact=True).select_option("Isles region")
    expect(office.locator("#no-orders")).to_have_text("No order matches.")
    psql("delete from reps where id = 'isles'")

    shows(office, psql)


def test_a_search_ignores_accents_and_apostrophes_and_is_never_read_as_criteria(office, psql):
    place(psql, "Baker’s Smørrebrød", "Иван Łukasz Straße", 'Odd ";id!=\\ %')
    (number,) = psql(f"select left(id, 8) from {ORDERS} where customer like 'Odd%'")
    psql(new_orders("Numbered", id="'ORD-1001'") + new_orders("Hidden", id="'0000000-ORD-1001'"))
    for words, found in {
        "SMORREBROD baker's": "Baker’s Smørrebrød",
        '";id!=\\ %': "Odd",
        "иван lukasz strasse": "Иван",
        f"#{number}": "Odd",
        "#ORD-1001": "Numbered",
        "ord-1001": "Numbered",
    }.items():
        office.locator("#search").fill(words)
        expect(office.locator("#orders .customer")).to_have_text([re.compile(found)])


def test_a_click_reaches_the_order_that_was_aimed_at(office, psql):
    place(psql, "Aimed at")
    approve = row(office, "Aimed at").get_by_role("button", name="Approve")
    approve.hover()
    spot = centre_of(approve)
    place(psql, "Newcomer")
    expect(office.locator(".holding")).to_be_visible()
    office.mouse.click(*spot)

    expect(row(office, "Aimed at")).to_contain_text("approved")
    office.mouse.move(0, 0)
    expect(row(office, "Newcomer")).to_contain_text("pending")


def test_a_row_that_has_just_moved_under_a_finger_takes_no_tap(office, psql):
    place(psql, "Reached for")
    shows(office, psql)
    approve = row(office, "Reached for").get_by_role("button", name="Approve")
    expect(office.locator("#orders .moved")).to_have_count(0)
    # In a list that is scrolled, the rows would keep their places.
    office.locator("#order-list").evaluate("node => { node.scrollTop = 0 }")
    office.evaluate(
        """([x, y]) => new MutationObserver((_, observer) => {
            observer.disconnect();
            document.body.dataset.hit = document.elementFromPoint(x, y).localName;
        }).observe(document.getElementById("orders"), { childList: true })""",
        centre_of(approve),
    )
    place(psql, "Newcomer")

    expect(office.locator("body")).to_have_attribute("data-hit", "td")


def test_the_second_half_of_a_double_click_does_nothing(office, psql):
    place(psql, "Beneath", "Doubled")
    dialog = office.locator("#confirm")
    press(row(office, "Doubled"), "Cancel")
    office.mouse.click(*centre_of(dialog.get_by_role("button", name="Keep it")))
    office.mouse.move(*centre_of(row(office, "Beneath").get_by_role("button", name="Cancel")))
    expect(office.locator("#orders .moved")).to_have_count(0)
    office.mouse.down(click_count=2)
    office.mouse.up(click_count=2)
    assert not dialog.is_visible()

    press(row(office, "Doubled"), "Cancel")
    dialog.get_by_role("button", name="Cancel the order").dblclick()
    expect(row(office, "Doubled")).to_contain_text("cancelled")
    assert (dialog.is_visible(), status_of(psql, "Beneath")) == (False, "pending")


def test_a_conflict_is_told_and_the_open_order_shows_its_lines_history_and_invoice(office, psql):
    place(psql, "Contested")
    press(row(office, "Contested"), "Approve")
    expect(row(office, "Contested")).to_contain_text("approved")
    press(row(office, "Contested"), "Cancel")
    contested = f"customer_id = {customer('Contested')}"
    psql(f"set wakeline.actor = 'warehouse'; update orders set status = 'shipped' where {contested}")
    press(office.locator("#confirm"), "Cancel the order")
    expect(office.locator("#notices")).to_contain_text("was not cancelledSomeone else changed it first.")

    press(row(office, "Contested"), "Open")
    expect(office.locator("#history li")).to_contain_text(["by warehouse", "by demo", "in the database"])
    psql(f"""
        insert into products
        values ('OWN-1', 'own', 'Dibber', null, 2.05), ('OWN-2', 'own', 'Hoe', null, 2.05);
        insert into lines select id, 'OWN-1', 3, 2.05 from orders where {contested};
    """)
    expect(office.locator("#lines tr")).to_have_text(
        ["Dibber3 × $2.05$6.15", "Delivery and other charges$12.50", "Total$18.65"]
    )
    expect(row(office, "Contested")).to_contain_text("3 × Dibber")
    psql("update lines set product_id = 'OWN-2' where product_id = 'OWN-1'")
    events = office.locator("#history li")
    expect(events.first).to_contain_text("Removed 3 × Dibber at $2.05")
    expect(events).to_contain_text(
        [
            "Added 3 × Hoe",
            "Added 3 × Dibber",
            "from approved to shipped",
            "from pending to approved",
            "Entered",
        ]
    )
    with office.expect_download() as invoice:
        press(office, "Download invoice")
    assert "$18.65" in invoice.value.path().read_text()
    psql(f"delete from orders where {contested}")
    expect(office.locator("#order-problem")).to_contain_text("has been deleted")
    expect(row(office, "Contested")).to_have_count(0)
    keys(office, "Escape")
    expect(office.locator("#order-list")).to_be_focused()


def test_an_order_whose_lines_have_changed_unseen_is_not_cancelled(office, psql):
    place(psql, "Grown")
    press(row(office, "Grown"), "Cancel")
    psql(f"""
        insert into lines select orders.id, products.id, 1, price from orders, products
        where customer_id = {customer("Grown")} and products.id = 'BRIG-001'
    """)
    press(office.locator("#confirm"), "Cancel the order")

    expect(office.locator("#notices")).to_contain_text("Someone else changed it first.")
    assert status_of(psql, "Grown") == "pending"


def test_an_invoice_has_the_date_that_the_page_shows(device, demo, psql):
    psql(new_orders("Evening", placed_at="'2001-03-02 03:00Z'"))
    page = visit(device(timezone_id="America/Los_Angeles"), f"{demo.url}/#credential={demo.credential}")
    page.locator("#search").fill("evening")
    press(row(page, "Evening"), "Open")
    with page.expect_download() as invoice:
        press(page, "Download invoice")

    expect(page.locator("#order-facts")).to_contain_text("Mar 1, 2001")
    assert "Date: 2001-03-01" in invoice.value.path().read_text()


def test_a_lost_reply_is_not_called_a_failure(office, psql):
    place(psql, "Unanswered")
    office.route(BATCH, lose_reply, times=1)
    press(row(office, "Unanswered"), "Approve")

    expect(office.locator("#notices")).to_contain_text("may not have been approved")
    expect(row(office, "Unanswered")).to_contain_text("approved")


def test_a_customer_is_added_once_and_with_a_name(office, psql):
    office.route(BATCH, lose_reply, times=1)
    for name, problem in {
        "   ": "Type the",
        "harbour  cafe ": "Harbour Café is a customer already",
        " Dock  Deli": "",
    }.items():
        office.locator("#customer-name").fill(name)
        keys(office, "Enter")
        expect(office.locator("#customer-problem")).to_contain_text(problem)
    with office.expect_response(BATCH):
        expect(office.locator("#customers bdi")).to_have_text(["Dock Deli"])
    expect(office.locator("#connection")).to_have_text("Live")
    office.locator("#customer-name").clear()

    assert psql("select name from customers where name like '%Dock%'") == ["Dock Deli"]
    expect(office.locator("#notices")).to_be_empty()


def test_orders_are_found_approved_and_cancelled_by_keyboard_alone(office, psql):
    def button(customer, name):
        return row(office, customer).get_by_role("button", name=name)

    place(psql, "Typed one", "Typed two")
    office.locator("#search").focus()
    keys(office, *"typed", "Tab", "Tab", "Tab", "ArrowRight")
    expect(office.locator("#orders tr")).to_have_count(2)
    keys(office, "Tab", "Tab", "ArrowDown", "Tab")
    place(psql, "Typed meanwhile")
    expect(office.locator("#orders tr")).to_have_count(3)
    expect(button("Typed one", "Approve")).to_be_focused()

    keys(office, "Enter")
    expect(row(office, "Typed two")).to_be_focused()
    keys(office, "Enter", "Tab", "Tab", "Tab", "Enter", "Tab", "Enter")
    expect(row(office, "Typed meanwhile")).to_be_focused()
    assert [status_of(psql, f"Typed {each}") for each in ("one", "two")] == ["approved", "cancelled"]


def test_the_export_is_drawn_and_says_when_it_is_cut_or_stopped(office, psql):
    outcome = office.locator("#export-outcome")
    revenues = psql(f"""
        set timezone = 'UTC';
        select to_char(sum(total) / 100.0, 'FM$999,990.00') from {ORDERS}
        where status <> 'cancelled' and placed_at >= date_trunc('month', now()) - interval '11 months'
        group by date_trunc('month', placed_at) order by date_trunc('month', placed_at)
    """)
    press(office, "Run export")
    expect(outcome).to_contain_text("orders")
    expect(office.locator("#months .amount")).to_contain_text(revenues)

    body = json.dumps({"chunk": {"month": f"{datetime.now(UTC):%Y-%m}", "orders": 1, "revenue": 700}}) + "\n"
    office.route("**/exports/", lambda route: route.fulfill(content_type="application/x-ndjson", body=body))
    press(office, "Run export")
    expect(outcome).to_contain_text("did not finish")
    expect(office.locator("#months .amount")).to_have_text([""] * 11 + ["$7.00"])

    office.route("**/exports/", lambda route: None)
    press(office, "Run export")
    press(office, "Stop")
    expect(outcome).to_contain_text("Stopped")


def test_the_sample_sheet_is_imported_for_a_supplier_from_the_list(office, psql):
    with office.expect_download() as sample:
        office.get_by_role("link", name="Get a sample").click()

    expect(upload(office, sample.value.path())).to_have_text("4 rows imported, 2 rejected.")
    expect(office.locator("#sheet-problems li")).to_contain_text(["Line 6, price", "Line 7"])
    suppliers = psql("select distinct supplier from products order by 1")
    expect(office.locator("#supplier option")).to_have_text(["Choose…", *suppliers])
    assert psql("select price from products where id = 'ACME-121'") == ["24.00"]


def test_a_workbook_is_a_price_sheet_too(office, psql, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "prices.xlsx") as book:
        sheet = book.add_worksheet()
        for at, cells in enumerate([["Prices for spring"], [], ["ID", "Price"], ["ACME-001", 7.7]]):
            sheet.write_row(at, 0, cells)

    expect(upload(office, tmp_path / "prices.xlsx")).to_contain_text("1 row imported, 0 rejected.")
    assert psql("select price from products where id = 'ACME-001'") == ["7.70"]


def test_a_sheets_report_begins_with_what_was_not_read(office, psql):
    outcome = upload(office, csv("id,name,Unit price\nACME-001,Kettle,1.00\nACME-002,Mug,2.00\n"))
    expect(outcome).to_have_text(re.compile("^The column “Unit price” was left out.* 2 rows imported"))

    expect(upload(office, csv("PK\x03\x04\x00\x00"))).to_contain_text("Nothing was imported.")
    office.route("**/imports/**", lambda route: None)
    upload(office, csv("id,price\nACME-001,1\n"))
    press(office, "Stop")
    expect(outcome).to_contain_text("Stopped. Either all")


def test_a_sheet_that_was_saved_since_it_was_chosen_is_asked_for_again(office, psql, tmp_path):
    sheet = tmp_path / "prices.csv"
    sheet.write_text("id,price\nACME-001,free\n")
    os.utime(sheet, (1e9, 1e9))
    expect(upload(office, sheet)).to_contain_text("1 rejected")
    sheet.write_text("id,price\nACME-001,7.77\n")
    press(office, "Upload")

    expect(office.locator("#upload-outcome")).to_contain_text("Choose it again.")
    expect(upload(office, sheet)).to_have_text("1 row imported, 0 rejected.")


def test_no_old_rows_stand_for_a_filter_that_cannot_be_read_and_the_page_recovers(office, psql):
    office.route(FEEDS, lambda route: route.abort())
    office.get_by_label("Cancelled").check()
    expect(office.locator("#connection")).to_have_text("Offline")
    expect(office.locator("#no-orders")).to_contain_text("could not be loaded")
    assert office.locator("#orders tr").count() == 0

    office.unroute(FEEDS)
    retry_now(office)
    shows(office, psql, "status = 'cancelled'")


def test_a_rep_sees_only_their_customers_orders_and_a_reassignment_moves_them(office, device, demo, psql):
    name = MARKUP + "W" * 150
    place(psql, name)
    rep = visit(device(viewport=PHONE), f"{demo.url}/#credential={credential('north', 'rep')}")
    shows(rep, psql, "rep_id = 'north'")
    expect(rep.get_by_text("Monthly revenue")).to_be_hidden()

    choice = office.get_by_role("combobox", name=f"Rep of {name}")
    choice.focus()
    keys(office, "ArrowDown", "ArrowDown")
    expect(office.get_by_role("button", name="Save the rep")).to_be_visible()
    assert psql(f"select rep_id is null from customers where id = {customer(name)}") == ["t"]
    keys(office, "Tab", "Enter")
    press(row(rep, MARKUP), "Open")
    expect(rep.locator("#order-title")).to_contain_text(name)
    expect(rep.locator("#history")).to_contain_text("Entered as pending")
    assert rep.locator("main, dialog").locator("img, b").count() == 0
    assert [part for part in ("html", "#order-list", "#order") if not fits(rep.locator(part))] == []

    choice.select_option("South region")
    press(office, "Save the rep")
    expect(rep.locator("#order-problem")).to_contain_text("given to another rep")
    expect(row(rep, MARKUP)).to_have_count(0)


def test_a_credential_that_ends_under_a_dialog_leads_to_signing_in_and_one_can_sign_out(device, demo):
    page = device().new_page()
    page.goto(f"{demo.url}/#credential={credential('visitor')}")
    expect(page.locator("#sign-in-problem")).to_contain_text("not the credential of staff")
    assert page.url == f"{demo.url}/"
    page.get_by_label("Credential").fill(demo.credential)
    press(page, "Sign in")
    press(page.locator("#orders"), "Open")
    expect(page.locator("#history")).to_contain_text("Entered as")

    expired = {"authorization": f"Bearer {credential('demo', 'staff', lifetime=-1)}"}
    page.route(FEEDS, lambda route: route.continue_(headers=route.request.headers | expired))
    retry_now(page)
    expect(page.locator("#sign-in-problem")).to_contain_text("Your sign-in has ended")
    expect(page.get_by_label("Credential")).to_be_focused()
    expect(page.get_by_role("dialog")).to_have_count(0)

    with page.expect_event("load"):
        press(page, "Sign out")
    expect(page.locator("#sign-in-problem")).to_be_empty()
    assert page.evaluate("localStorage.length") == 0


def test_one_can_sign_out_and_in_with_no_connection(device, demo, link):
    page = visit(device(), f"{link.url}/#credential={demo.credential}")
    link.unplug()
    press(page, "Sign out")
    expect(page.locator("#office")).to_be_hidden()
    page.get_by_label("Credential").fill(credential("north", "rep"))
    press(page, "Sign in")
    expect(page.locator("#sign-in")).to_contain_text("opens as soon as the shop can be reached")

    link.plug()
    expect(page.locator("#user")).to_have_text("North region")
