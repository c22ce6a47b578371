import csv

from playwright.sync_api import expect

from tests.browser.parts import part
from toolpane import ui


def table(rows, **props):
    columns = [{"key": key, "header": key.title()} for key in rows[0]]
    return part("table", "DataTable", data=rows, columns=columns, **props)


def test_columns_sort_by_what_they_hold(stage, page):
    columns = {
        "number": [-2, "1.25", 1.5, "10", None],
        "money": ["-$50", "$9.50", "$200", "$1,000", ""],
        "day": ["Dec 1, 2025", "2026-01-02T01:00+09:00", "2026-01-01T20:00Z", "3 April 2026", ""],
        "coded": ["(3.00 USD)", "20.25 USD", "950.00 USD", "1,200.50 USD", ""],
        "euros": ["-4 €", "9,50 €", "200,00 €", "1.000,25 €", ""],
        "american": ["12/31/2025", "01/15/2026 9:00 AM", "01/15/2026 1:00 PM", "02/01/2026", ""],
        "british": ["31/12/2025", "02/01/2026", "15/01/2026", "01/02/2026", ""],
        "long": [-(2**53) - 1, -(2**53), "1234567890.123456789", "1234567890.12345679", None],
        "word": ["apple", "Éclair", "item 2", "Item 10", ""],
    }
    stage.show(table([{key: cells[n] for key, cells in columns.items()} for n in [3, 4, 0, 2, 1]]), wait=False)
    for n, (key, cells) in enumerate(columns.items(), 1):
        ascending = [str(cell) for cell in cells[:-1]]
        for order, expected in [("ascending", ascending), ("descending", ascending[::-1])]:
            page.get_by_role("button", name=key).click()
            assert page.locator(f"td:nth-child({n})").all_inner_texts() == [*expected, ""]
            expect(page.locator(f"[aria-sort={order}]")).to_have_text(key.title())


def test_ten_thousand_rows_are_paged_filtered_and_sorted(stage, page):
    stage.show(table([{"name": f"Row {n}"} for n in range(10_000)]))
    expect(page.get_by_role("status")).to_have_text("1–10 of 10,000")
    expect(page.get_by_role("button", name="Previous")).to_be_disabled()
    page.get_by_role("button", name="Next").click()
    expect(page.locator("td")).to_have_text([f"Row {n}" for n in range(10, 20)])
    page.get_by_role("button", name="Name").dblclick()
    page.get_by_label("Filter").fill("row 999")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("td")).to_have_text(["Row 999"])
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    expect(page.get_by_role("button", name="Next")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("td")).to_have_text(["Row 999"])
    page.get_by_label("Filter").fill("absent")
    expect(page.get_by_role("status")).to_have_text("No rows match the filter.")


def test_the_filter_heeds_neither_case_nor_accents(stage, page):
    stage.show(table([{"name": name} for name in ("Émile", "Emile", "Søren", "Straße")]))
    for typed, found in {"emile": ["Émile", "Emile"], "ÉMI": ["Émile", "Emile"], "soren": ["Søren"]}.items():
        page.get_by_label("Filter").fill(typed)
        expect(page.locator("td")).to_have_text(found)


def test_a_format_changes_what_is_shown_and_not_what_is_exported(stage, page):
    row = {"sum": 1200.5, "fine": "1234567890.123456789", "share": 0.075, "day": "2026-01-15", "odd": "2026-02-30"}
    formats = {"sum": "currency", "fine": "number", "share": "percent", "day": "date", "odd": "date"}
    stage.add(ui.table([row], formats=formats, currency="USD")["__surface"])
    page.get_by_label("Filter").fill("jan 15")
    shown = ["$1,200.50", "1,234,567,890.123456789", "7.5%", "Jan 15, 2026", "2026-02-30"]
    expect(page.locator("td")).to_have_text(shown)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert list(csv.reader(download.value.path().read_text("utf-8").splitlines()))[1] == list(map(str, row.values()))


def test_export_has_every_page_and_no_formula(stage, page):
    formulas = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1"]
    plain = ['Zoë, "quoted"\nline', -3, "-4.5", -(2**53) - 1]
    stage.show(table([{"cell": cell} for cell in formulas + plain], title="Cells", pageSize=2))
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert download.value.suggested_filename == "Cells.csv"
    with download.value.path().open(encoding="utf-8", newline="") as file:
        assert file.read(1) == "\ufeff"
        assert [cell for (cell,) in csv.reader(file)] == [
            "Cell",
            *(f"'{cell}" for cell in formulas),
            *map(str, plain),
        ]


def test_a_host_can_take_over_the_export(stage, page):
    stage.show(table([{"n": 1}]))
    page.evaluate("addEventListener('download', (event) => { event.preventDefault(); window.file = event.detail })")
    page.get_by_role("button", name="Export CSV").click()
    assert page.evaluate("file.name + file.text") == 'table.csv\ufeff"N"\r\n"1"\r\n'


def test_without_rows_or_columns_nothing_is_drawn(stage):
    for lack in ["data", "columns"]:
        stage.show({**table([{"n": 1}], title="Empty"), lack: []})
        expect(stage["table"]).to_be_hidden()
