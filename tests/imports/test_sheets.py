"""Sheets as people save them, without a database."""

import asyncio
import csv
import io
import json
import re
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeline.changelog import Column
from wakeline.entities import Field
from wakeline.imports.sheets import MOST_PROBLEMS, Layout, Money, Problem, read_sheet
from wakeline.protocol import InvalidInput, Rejection, TooLarge, UnsupportedMediaType

SPECTRUM = Path(__file__).parents[3] / "shared/data/csv-spectrum"


def column(name, kind="text", type=None, key=False, labels=()):
    known = {"name": name, "kind": kind, "labels": labels, "nullable": not key}
    types = dict.fromkeys(("type", "declared_type"), type or kind)
    return Field(name, Column(**dict.fromkeys(Column.__struct_fields__) | known | types), key)


LAYOUT = Layout(
    taken=(
        column("product_id", "bigint", key=True),
        column("name"),
        column("price", "decimal"),
        column("cents", "decimal", "numeric(12,2)"),
        column("stock", "integer", "smallint"),
        column("active", "boolean"),
        column("since", "date"),
        column("seen", "timestamp"),
        column("size", "enum", labels=("small", "große")),
    ),
    refused=(column("cost", "decimal"),),
    overridden=(column("supplier"),),
)


async def read(data, *, layout=LAYOUT, charset="utf-8", step=1 << 20):
    """The accepted rows by line, and the report."""
    data = data.encode(charset) if isinstance(data, str) else data

    async def upload():
        for start in range(0, len(data), step):
            yield data[start : start + step]

    def unescaped(field):
        escapes = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}
        return None if field == r"\N" else re.sub(r"\\(.)", lambda found: escapes[found[1]], field)

    async with read_sheet(upload(), charset, layout, asyncio.Lock()) as sheet:
        names = [each.property for each in sheet.fields]
        rows = [row.decode()[:-1].split("\t") for batch in sheet.batches() for row in batch]
    by_line = {}
    for line, _, doubts, *rest in rows:
        if doubts := json.loads(unescaped(doubts) or "{}"):  # As where the table is empty.
            sheet.report.reject(*(Problem(int(line), names[int(n)], why) for n, why in doubts.items()))
        else:
            by_line[int(line)] = dict(zip(names, map(unescaped, rest), strict=True))
    return dict(sorted(by_line.items())), sheet.report


async def cells(name, *texts):
    """Each text's value, or the reason for which its row was rejected."""
    rows, report = await read(f"product_id;{name}\n" + "".join(f"1;{text}\n" for text in texts))
    found = {line: row[name] for line, row in rows.items()} | {p.line: p.reason for p in report.problems}
    return [found[line] for line in sorted(found)]


@pytest.mark.parametrize(
    "sheet",
    [
        "product_id,name,price\n1,Tea,18.50\n2,Café,4\n",
        "\ufeffproduct_id,name,price\r\n1,Tea,18.50\r\n2,Café,4",
        "product_id,name,price\r1,Tea,18.50\r2,Café,4\r",
        "product_id;name;price\n1;Tea;18,50\n2;Café;4\n",
        "product_id\tname\tprice\n1\tTea\t18.50\n2\tCafé\t4\n",
        "sep=:\nproduct_id:name:price\n1:Tea:18.50\n2:Café:4\n",
        'productID, NAME , Price\n1, "Tea", 18.50 \n2, Café, 4\n',
        '"Spring prices, 2024\nName;Acme\n\n"Product\nID";Name;Price\n1;Tea;18.50\n\n;;\n2;Café;4\n  \n',
        "price,supplier,name,product_id,\n18.50,other,Tea,1,\n4,other,Café,2,\n",
        "product_id,name,price\n1,Tea,18.50\nproduct_id,name,price\n2,Café,4\n",
    ],
)
@pytest.mark.parametrize("step", [1, 4096])
async def test_a_sheet_reads_the_same_however_it_was_saved(sheet, step):
    rows, report = await read(sheet, step=step)

    assert list(rows.values()) == [
        {"product_id": "1", "name": "Tea", "price": "18.50"},
        {"product_id": "2", "name": "Café", "price": "4"},
    ]
    assert report.problems == []


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("price", "1,234.5", "1234.5"),
        ("price", "1.234,5", "1234.5"),
        ("price", "1\u202f234,5", "1234.5"),
        ("price", "1'234'567", "1234567"),
        ("price", "0,125", "0.125"),
        ("price", "(12.5)", "-12.5"),
        ("price", "12.5-", "-12.5"),
        ("price", "−１２", "-12"),
        ("price", "1.234e+02", "123.4"),
        ("cents", "0.30000000000000004", "0.30000000000000004"),
        ("stock", "12.0", "12"),
        ("stock", "", None),
        ("stock", "4,321", "4321"),
        ("stock", "-4.321", "-4321"),
        ("cents", "$10.90", "10.90"),
        ("cents", "-$1,010.90", "-1010.90"),
        ("cents", "($10.90)", "-10.90"),
        ("cents", "$ (10.90)", "-10.90"),
        ("cents", "10,90\u00a0€", "10.90"),
        ("cents", "R$ 1.010,90", "1010.90"),
        ("cents", "10.90 EUR", "10.90"),
        ("price", "-Infinity", "-Infinity"),
        ("since", "infinity", "infinity"),
        ("name", '""', ""),
        ("name", '"  indented "', "  indented "),
        ("name", "  padded ", "padded"),
        ("stock", '""', None),
        ("stock", '" 5 "', "5"),
        ("active", "YES", "t"),
        ("active", "Falsch", "f"),
        ("active", "1.0", "t"),
        ("since", "31.12.2024", "2024-12-31"),
        ("since", "12/31/2024 0:00", "2024-12-31"),
        ("since", "5-Jan-2024", "2024-01-05"),
        ("since", "January 5th, 2024", "2024-01-05"),
        ("since", "03/03/2024", "2024-03-03"),
        ("seen", "2024-01-05T10:00:00.25+0530", "2024-01-05T04:30:00.250000+00:00"),
        ("seen", "1/25/2024 12:05 AM", "2024-01-25T00:05:00+00:00"),
        ("size", "Große", "große"),
    ],
)
async def test_other_spellings_give_the_same_value(name, text, value):
    assert await cells(name, text) == [value]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("price", "1.234", "Write 1.2340 or 1234"),
        ("stock", "1,000", "Write 1.0000 or 1000"),
        ("since", "01/02/2024", "Write 2024-02-01 or 2024-01-02"),
        ("since", "01/02/24", "two digits"),
        ("since", "45292", "not a date"),
        ("since", "2024-02-30", "not a date"),
        ("since", "2024-02-03 10:00", "has a time of day"),
        ("price", "12 kg", "not a number"),
        ("price", "50¢", "not a number"),
        ("price", "$5 €", "not a number"),
        ("price", "15%", "not a number"),
        ("cents", "1.459", "Write 1.4590 or 1459"),
        ("price", "NaN", "not a number"),
        ("price", "10²", "not a number"),
        ("price", "1,23,4", "not a number"),
        ("price", "-5-", "not a number"),
        ("cents", "1.2345", "more decimal places"),
        ("stock", "2.5", "not a whole number"),
        ("stock", "40000", "from -32768 to 32767"),
        ("stock", "4.00638E+12", "lost digits"),
        ("active", "maybe", "neither true nor false"),
        ("size", "huge", "not one of small, große"),
    ],
)
async def test_a_doubtful_value_is_rejected_with_its_text_and_the_fix(name, text, reason):
    [found] = await cells(name, text)

    assert text in found
    assert reason in found


async def test_other_rows_settle_a_value_with_two_readings():
    assert await cells("price", "1.234", "2.5") == ["1.234", "2.5"]
    assert await cells("price", "1.234", "2,5") == ["1234", "2.5"]
    assert await cells("since", "01/02/2024", "25/02/2024") == ["2024-02-01", "2024-02-25"]
    assert await cells("since", "01/02/2024", "02/25/2024") == ["2024-01-02", "2024-02-25"]


async def test_rows_that_disagree_settle_nothing():
    assert "could be" in (await cells("price", "2.5", "1.234", "2,5"))[1]


async def test_a_whole_number_settles_the_marks_unless_the_sheet_shows_others():
    assert await cells("stock", "1,000", "4,321") == ["1000", "4321"]
    rows, _ = await read("product_id;stock;price\n1;4.321;1.250\n")
    assert rows[2] == {"product_id": "1", "stock": "4321", "price": "1250"}
    _, report = await read("product_id;stock;price\n1;4.321;18.50\n")
    assert "not a whole number" in report.problems[0].reason


async def test_a_currency_sign_is_dropped_only_where_the_whole_column_has_it():
    assert await cells("cents", "$1,250", "", "$2.50") == ["1250", None, "2.50"]
    assert all("other rows are not" in found for found in await cells("cents", "$1", "€2"))
    assert [found[:14] for found in await cells("cents", "1", "€2")] == ["1", "'€2' is in €, "]


@pytest.mark.parametrize(
    ("rows", "left_out"),
    [
        ("a;;1000.25;\nb;;268.50;\nTotal;;1268.75;", [4]),
        ("a;;1.000;\nb;;268,50;\nSumme:;2 Stück;1.268,50;\nc;;1;", [4]),
        ("a;;$0.33;\nb;;$0.33;\nGRAND TOTAL;;$0.67", [4]),
        ("a;;1;10\nb;;2;20\nTotal;;;30", [4]),
        ("a;;1;\nb;;2;\n;;3;", [4]),
        ("a;;1;\nb;;2;\nTea Total;;3;\nc;;4;\nSubtotal;;4;\nTotal;;7;", [4, 6, 7]),
        ("a;;1;\nb;;2;\nc;;3;", []),
        ("a;;1;\nb;;2;\nTotal;toothpaste;4;", []),
    ],
)
async def test_a_row_that_sums_those_above_it_is_named_and_left_out(rows, left_out):
    layout = Layout(taken=(column("code", key=True), column("name"), column("price", "decimal")))

    accepted, report = await read(f"code;name;price;amount\n{rows}", layout=layout)

    assert [problem.line for problem in report.problems if "is the total of" in problem.reason] == left_out
    assert len(accepted) == len(rows.splitlines()) - len(left_out)


async def test_quotes_around_every_cell_say_nothing_about_one():
    rows, _ = await read('"product_id","name"\n"1",""\n"2"," Tea "\n')

    assert [row["name"] for row in rows.values()] == [None, "Tea"]


async def test_a_problem_names_the_line_on_which_its_row_begins():
    _, report = await read('Prices\n\nproduct_id,name,price\n1,"a\nb",x\n\n2,c,1,5\n3\n,d,1\n')

    assert [(p.line, p.column) for p in report.problems] == [
        (4, "price"),
        (7, None),
        (8, None),
        (9, "product_id"),
    ]


async def test_every_rejected_row_is_counted_and_the_first_are_listed():
    _, report = await read("product_id,price\n1,1.234\n" + "1,x\n" * 300)

    assert report.rejected == 301
    assert [problem.line for problem in report.problems] == list(range(2, 2 + MOST_PROBLEMS))


async def test_a_column_that_the_table_lacks_is_left_out_and_reported():
    rows, report = await read("product_id,prise\n1,2\n")

    assert rows == {2: {"product_id": "1"}}
    assert (report.rejected, [(p.line, p.column) for p in report.problems]) == (0, [(1, "prise")])


@pytest.mark.parametrize("charset", ["windows-1252", "utf-16"])
async def test_the_charset_is_the_one_named(charset):
    rows, _ = await read("product_id,name\n1,Café\n", charset=charset, step=3)

    assert rows[2]["name"] == "Café"


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (b"", InvalidInput, "empty"),
        (b"1,Tea\n", InvalidInput, "names its columns, out of: product_id, name"),
        (b"name,price\n", InvalidInput, "lacks product_id"),
        (b"product_id,cost\n", InvalidInput, "does not take the column 'cost'"),
        (b"product_id,name,Name\n", InvalidInput, "two columns are name"),
        (b'product_id,name\n1,a\n2,"b\n3,c\n', InvalidInput, "Line 3.*quote"),
        (b"product_id,name\n1,a\n2,Caf\xe9\n", InvalidInput, "Line 3 is not utf-8.*CSV UTF-8"),
        (b"product_id,name\n1,Caf\xc3", InvalidInput, "Line 2 is not utf-8"),
        ("product_id\n".encode("utf-16-le"), InvalidInput, "CSV UTF-8"),
        (b"PK\x03\x04\x14\x00", InvalidInput, "workbook is damaged.*CSV UTF-8"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", UnsupportedMediaType, "workbook"),
        pytest.param(b"product_id\n" + b"," * 2_000_000, TooLarge, "Line 2.*1,048,576", id="endless row"),
        pytest.param(
            b"product_id,name\n1," + b"a" * 1_100_000, TooLarge, "Line 2.*1,048,576", id="long cell"
        ),
        pytest.param(b"product_id," + b"a," * 50_000, InvalidInput, "65,536 characters", id="long header"),
        pytest.param(b"\n" * 60 + b"product_id\n", InvalidInput, "first 50 lines", id="late header"),
    ],
)
async def test_a_sheet_that_cannot_be_read_is_refused_with_the_remedy(data, kind, message):
    with pytest.raises(kind, match=message):
        await read(data)


@pytest.mark.parametrize("charset", ["klingon", "zlib", "unicode_escape", "a\0"])
async def test_an_unknown_charset_is_refused(charset):
    with pytest.raises(UnsupportedMediaType, match="charset"):
        await read(b"product_id\n", charset=charset)


@pytest.mark.skipif(not SPECTRUM.exists(), reason="the csv-spectrum files are not beside the checkout")
async def test_the_csv_spectrum_reads_as_published():
    paths = sorted(SPECTRUM.glob("*.csv"))
    assert paths
    for path in paths:
        expected = json.loads(path.with_suffix(".json").read_text())
        rows, _ = await read(path.read_bytes(), layout=Layout(taken=tuple(map(column, expected[0]))), step=1)

        assert list(rows.values()) == expected, path.name


@settings(max_examples=60)
@given(
    rows=st.lists(
        st.tuples(
            st.text('ab,;"\t\r\n\\é\u2028 ', max_size=8).map(str.strip),
            st.decimals(-(10**7), 10**7, places=2),
            st.dates(date(1000, 1, 1)),
        ),
        max_size=6,
    ),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    order=st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d", "%d %b %Y"]),
    step=st.integers(1, 40),
)
def test_what_a_spreadsheet_writes_is_read_back_wherever_the_upload_is_split(
    rows, separator, ending, marks, order, step
):
    rows = [*[("filler", Decimal(1), date(2024, 1, 1))] * 50, *rows, ("last", Decimal(0), date(2024, 12, 31))]
    text, expected = io.StringIO(newline=""), {}
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_ALL)
    writer.writerow(["Product ID", "Name", "Price", "Since"])
    for name, price, since in rows:
        line = len(re.findall(r"\r\n|\r|\n", text.getvalue())) + 1
        expected[line] = {
            "product_id": "7",
            "name": name or None,
            "price": f"{price:.2f}",
            "since": str(since),
        }
        writer.writerow([7, name, f"{price:,.2f}".translate(str.maketrans(",.", marks)), f"{since:{order}}"])

    found, report = asyncio.run(read(text.getvalue(), step=step))

    assert (found, report.problems) == (expected, [])


@settings(max_examples=150)
@given(st.binary(max_size=40) | st.text('0123456789.,-+e/: "\n\r;\0T', max_size=60).map(str.encode))
def test_any_bytes_give_rows_problems_or_a_refusal(data):
    with suppress(Rejection):
        rows, report = asyncio.run(read(b"product_id;cents;seen\n1;" + data))

        assert len(rows) + report.rejected >= 1
        assert rows.keys().isdisjoint(problem.line for problem in report.problems)


@pytest.mark.parametrize("word", ["NULL", "null", "\\N", "[NULL]"])
async def test_a_databases_word_for_null_is_null_where_a_column_that_is_no_text_shows_it(word):
    rows, report = await read(f'product_id,name,since\n6,{word},2024-01-01\n7,{word},{word}\n8,"{word}",\n')

    assert [(row["name"], row["since"]) for row in rows.values()] == [
        (None, "2024-01-01"),
        (None, None),
        (word, None),
    ]
    assert report.problems == []


async def test_null_in_texts_alone_is_rejected_with_both_spellings():
    doubt, *texts = await cells("name", "NULL", '"NULL"', "Null", "NA")

    assert 'Leave the cell empty, or write "NULL" in quotes' in doubt
    assert texts == ["NULL", "Null", "NA"]


async def test_null_is_read_in_a_sheet_that_quotes_all_of_its_text():
    rows, _ = await read('"product_id","name","since"\n1,NULL,NULL\n2,"NULL",\n')

    assert [row["name"] for row in rows.values()] == [None, "NULL"]


async def test_a_cell_may_be_as_long_as_its_row_allows():
    rows, _ = await read(f'product_id,name\n1,{"a" * 200_000}\n2,"{"b" * 1_000_000}"\n')

    assert [len(row["name"]) for row in rows.values()] == [200_000, 1_000_000]


@pytest.mark.parametrize(
    ("currency", "name", "heading"),
    [("USD", "price", "Price"), (None, "price", "Price (USD)"), (None, "price_usd", "Price USD")],
)
async def test_an_amount_in_another_currency_than_its_columns_is_rejected(currency, name, heading):
    layout = Layout(taken=(column("id", key=True), column(name, "decimal")), currency=currency)

    rows, report = await read(f"id;{heading}\na;10,90 €\nb;$1\nc;2 USD\nd;3\ne;CA$4\n", layout=layout)

    assert [row[name] for row in rows.values()] == ["1", "2", "3"]
    assert report.problems[0].reason == f"'10,90 €' is in €, and {name} is in USD. Convert it."


async def test_a_column_that_is_headed_with_another_currency_is_refused():
    with pytest.raises(InvalidInput, match="'Price in €' is in €. Convert it to USD"):
        await read("product_id;Price in €\n1;2\n", layout=Layout(taken=LAYOUT.taken, currency="USD"))


@pytest.mark.parametrize(
    ("one", "cell", "stored"),
    [
        ("$1.00", "10,90", "10.90"),
        ("1,00 €", "10.90 EUR", "10,90"),
        ("1,00 руб.", "1 010,90 руб.", "1010,90"),
    ],
)
async def test_money_is_handed_to_postgres_with_the_databases_decimal_mark(one, cell, stored):
    layout = Layout(
        taken=(column("id", key=True), column("cost", "other", "money")), money=Money.like(one, 2)
    )

    rows, report = await read(f"id;cost\na;{cell}\nb;£1\n", layout=layout)

    assert ([row["cost"] for row in rows.values()], report.rejected) == ([stored], 1)


TEXTS = Layout(taken=(column("code", key=True), column("note")))


@pytest.mark.parametrize(
    "sheet",
    [
        "\ufeffcode,note\r\na,b\r\n\ufeffcode,note\r\nc,d\r\n",
        '"code","note"\n"a","b"\n\ufeff"code","note"\n"c","d"\n',
        "code,note\na,b\nCode, NOTE,\nc,d\n",
        "code,note\na,b\nid,note\nc,d\n",
        'code,"note"\na,b\ncode,"note"\nc,d\n',
        "code,note\n----,----\na,b\nc,d\n",
        "| code | note |\n|:---|---:|\n| a | b |\n| c | d |\n",
        'code,note\n="a",b\nc,="d"\n',
    ],
)
async def test_what_only_lays_out_a_sheet_of_texts_is_not_stored(sheet):
    rows, report = await read(sheet, layout=TEXTS)

    assert list(rows.values()) == [{"code": "a", "note": "b"}, {"code": "c", "note": "d"}]
    assert report.problems == []


async def test_a_row_that_only_looks_like_layout_is_stored():
    rows, _ = await read('code,note\n"code","note"\nnote,Note\n--,--\nx,"=""d"""\n', layout=TEXTS)
    alone, _ = await read("code\n-\nCode\n\ufeffcode\n", layout=TEXTS)

    assert [tuple(row.values()) for row in rows.values()] == [
        ("code", "note"),
        ("note", "Note"),
        ("--", "--"),
        ("x", '="d"'),
    ]
    assert [row["code"] for row in alone.values()] == ["-", "Code"]


@pytest.mark.parametrize("second", ["name,product_id,size", "product_id,Size,Name", "product_id,name,since"])
async def test_sheets_that_were_joined_under_different_headers_are_refused(second):
    with pytest.raises(InvalidInput, match="Line 3: a second header"):
        await read(f"product_id,name,size\n1,Tea,small\n{second}\n2,small,small\n")


async def test_a_spreadsheets_error_is_no_text_unless_it_is_in_quotes():
    *errors, quoted, tag = await cells("name", "#N/A", "#NAME?", "#REF!", "#NV", "########", '"#N/A"', "#new")

    assert [reason for reason in errors if "is an error of the spreadsheet's" not in reason] == []
    assert (quoted, tag) == ("#N/A", "#new")


async def test_a_year_of_two_digits_is_named_as_the_cause():
    for reason in await cells("since", "12/31/24", "31-Dec-24", "31.12.24 18:30"):
        assert "has a year of two digits" in reason
