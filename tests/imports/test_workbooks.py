"""Workbooks as people save them give what a clean CSV sheet does."""

import io
import re
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter

from tests.imports.test_sheets import LAYOUT, column, read
from tests.support.docs import example
from wakeline.imports.sheets import Layout
from wakeline.protocol import InvalidInput, TooLarge, UnsupportedMediaType

SHEET = "xl/worksheets/sheet1.xml"


def workbook(*rows, start=(0, 0), **options):
    """A cell may be a pair of a value and its number format, or of a formula and its result."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "default_date_format": "d/m/yy", **options}) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(rows, start[0]):
            for place, cell in enumerate(row, start[1]):
                value, more = cell if isinstance(cell, tuple) else (cell, None)
                if str(value).startswith("=") and more is not None:
                    sheet.write_formula(line, place, value, None, more)
                else:
                    sheet.write(line, place, value, more and book.add_format({"num_format": more}))
        book.add_worksheet("Notes").write_row(0, 0, ["product_id", "name", "price", "cents", "stock"])
    return file.getvalue()


def altered(data, part, alter):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, alter(old.read(name)) if name == part else old.read(name))
    return file.getvalue()


async def outcomes(name, *cells, layout=LAYOUT):
    """Each cell's value, or the reason for which its row was rejected."""
    rows, report = await read(workbook(["product_id", name], *([1, cell] for cell in cells)), layout=layout)
    found = {line: row[name] for line, row in rows.items()} | {p.line: p.reason for p in report.problems}
    return [found[line] for line in sorted(found)]


@pytest.mark.parametrize("options", [{}, {"date_1904": True}])
async def test_a_workbook_reads_as_its_clean_csv(options):
    saved = workbook(
        ["Spring prices"],
        [],
        ["Product ID", "Name", "Price ($)", "Since", "Seen", "Active", "Stock"],
        [
            1,
            " Tea ",
            (1.234, "$#,##0.00"),
            date(2024, 1, 2),
            datetime(2024, 1, 2, 18, 30),
            True,
            (1000, "#,##0"),
        ],
        [],
        [("", "0.00")],
        ["2", ('=UPPER("café")', "CAFÉ"), ("=C5*2", 2.468), "31.12.2024", None, "no"],
        ["Total", None, ("=SUM(C5:C8)", 3.702)],
        start=(1, 1),
        **options,
    )
    clean = """product_id,name,price,since,seen,active,stock
        1,Tea,1.2340,2024-01-02,2024-01-02 18:30,true,1000
        2,CAFÉ,2.4680,2024-12-31,,false,
    """
    wrongly_sized = altered(
        saved, SHEET, lambda xml: re.sub(rb'dimension ref="[^"]*"', b'dimension ref="A1"', xml)
    )

    (rows, report), (expected, _) = await read(wrongly_sized, step=1000), await read(clean)

    assert list(rows) == [5, 8]
    assert list(rows.values()) == [row | {"price": row["price"][:-1]} for row in expected.values()]
    assert [(problem.line, "is the total" in problem.reason) for problem in report.problems] == [(9, True)]


async def test_a_cell_is_a_text_as_the_spreadsheet_shows_it():
    cells = (
        42,
        (501, "00000"),
        0.1 + 0.2,
        (time(9), "h:mm"),
        (timedelta(hours=36), "[h]:mm"),
        "a\rb",
        ("NULL", "@"),
    )

    assert await outcomes("name", *cells) == ["42", "00501", "0.3", "09:00:00", "36:00:00", "a\rb", "NULL"]
    assert await outcomes("name", (5011234, "00000\\-0000"), (123456, "00")) == ["00501-1234", "123456"]


async def test_a_cell_that_would_be_misread_is_rejected_with_the_cause():
    cells = {
        ("=1/0", "#DIV/0!"): "is an error",
        "=B2*2": "formula with no result",
        (0.15, "0%"): "'15%' is not a number",
        (12, '0 "kg"'): "'12 kg' is not a number",
        (10.9, "#,##0.00\\ [$€-407]"): "is in €, and cents is in USD",
        date(2024, 1, 2): "is not a number",
        11.663: "more decimal places",
        "1.234": "could be a fraction",
    }
    accounting = (10.9, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)')

    *reasons, amount, zero = await outcomes(
        "cents", *cells, accounting, 0, layout=Layout(taken=LAYOUT.taken, currency="USD")
    )

    assert [cause for cause, reason in zip(cells.values(), reasons, strict=True) if cause not in reason] == []
    assert (amount, zero) == ("10.9", "0")


async def test_a_code_that_the_spreadsheet_has_rounded_is_rejected():
    layout = Layout(taken=(column("code", key=True),))

    rows, report = await read(workbook(["code"], [4006381333931], [12345678901234567890]), layout=layout)

    assert (rows, "lost digits" in report.problems[0].reason) == ({2: {"code": "4006381333931"}}, True)


async def test_the_first_sheet_that_shows_is_read_and_a_formula_needs_its_result():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["lists"])
    for row in (["product_id", "name"], [1, "Tea"], [2, "=B2"]):
        (book.worksheets[1:] or [book.create_sheet()])[0].append(row)
    book.active, book.worksheets[0].sheet_state = 1, "hidden"
    book.save(file)

    rows, report = await read(file.getvalue())

    assert (list(rows), [(p.line, "no result" in p.reason) for p in report.problems]) == ([2], [(3, True)])


SMALL = workbook(["product_id", "name"], [1, "Tea"])
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


def with_rows(xml):
    return altered(SMALL, SHEET, lambda sheet: sheet.replace(b"</sheetData>", xml + b"</sheetData>"))


def archive(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as made:
        for name in names:
            made.writestr(name, "")
    return file.getvalue()


UNREADABLE = {
    "cut short": (lambda: SMALL[:-100], InvalidInput, "damaged"),
    "broken XML": (lambda: with_rows(b"<row>"), InvalidInput, "damaged"),
    "empty": (workbook, InvalidInput, "sheet is empty"),
    "no header": (lambda: workbook([1, "Tea"]), InvalidInput, "no header"),
    "another archive": (lambda: archive("content.xml"), UnsupportedMediaType, "another kind"),
    "many parts": (lambda: archive(*map(str, range(11_000))), TooLarge, "too much"),
    "padding": (lambda: with_rows(b" " * 20_000_000), TooLarge, "unpacks to 20,0"),
    "far rows": (lambda: with_rows(b'<row r="900000000"/>'), TooLarge, "too much"),
    "one text in every cell": (
        lambda: workbook(["product_id", "name"], *[[1, "x" * 30_000]] * 600),
        TooLarge,
        "too much",
    ),
    "entities": (
        lambda: altered(
            with_rows(b"<row><c><v>&e9;</v></c></row>"),
            SHEET,
            lambda xml: xml.replace(
                b"<worksheet", f'<!DOCTYPE w [<!ENTITY e0 "ha">{ENTITIES}]><worksheet'.encode()
            ),
        ),
        (InvalidInput, TooLarge),
        "workbook",
    ),
}


@pytest.mark.parametrize("case", UNREADABLE)
async def test_a_workbook_that_cannot_be_read_is_refused_with_the_remedy(case):
    make, kind, message = UNREADABLE[case]

    with pytest.raises(kind, match=message):
        await read(make())


async def test_a_workbook_is_imported_over_http_in_the_routes_currency(serve, sql, track):
    await sql.execute(example("docs/guides/imports.md", "table"))
    await track("products")
    server = await serve(example("docs/guides/imports.md", "manifest"))
    rows = ["K-1", "Kettle", (19.5, "0.00 €")], ["M-1", "Mug", (4, "$0.00")], ["T-1", "Teapot", -1]

    reply = await server.http.post(
        "/products/of/acme/imports/",
        data=workbook(["Prices"], ["ID", "Name", "Price"], *rows),
        headers=server.bearer("ann", org_id="acme"),
    )

    assert [(each["line"], each["reason"]) for each in (await reply.json())["problems"]] == [
        (4, "'4 $' is in $, and price is in EUR. Convert it."),
        (5, "The value of price must be at least 0."),
    ]
    assert await sql.fetch("select id, price from products") == [("K-1", 19.5)]


async def test_a_code_keeps_what_its_format_adds_and_a_number_keeps_its_value():
    shown = {
        (12, '"SKU-"0000'): "SKU-0012",
        (1234567890, '000"."000"."000"-"00'): "012.345.678-90",
        (501, "00000;;"): "00501",
        (501, "[$-409]00000_)"): "00501",
        (501, "[<=99999]00000;00000\\-0000"): "00501",
        (5011234, "[<=99999]00000;00000\\-0000"): "00501-1234",
        (2125551234, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####"): "(212) 555-1234",
        (171234, '"0"#'): "0171234",
        (1.1, "0.00"): "1.10",
        (1.125, "0.00"): "1.125",
        (-5, "000"): "-5",
    }
    key = (column("code", key=True),)
    codes = Layout(taken=key, key=key)

    assert await outcomes("name", *shown) == list(shown.values())
    assert await outcomes("price", (5011234, "00000\\-0000"), (1234, '0"."00')) == ["5011234", "1234"]
    assert (await read(workbook(["id", "code"], [(7, "000")] * 2), layout=codes))[0] == {2: {"code": "007"}}


async def test_a_header_comes_again_in_columns_that_are_formatted_as_text():
    header = [("product_id", "@"), ("name", "@")]

    rows, report = await read(workbook(header, [1, ("Tea", "@")], header, [2, ("Mug", "@")]))

    assert (list(rows), report.problems) == ([2, 4], [])
