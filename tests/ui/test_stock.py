import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import msgspec
import pytest
from pydantic import BaseModel

from toolpane import ui
from toolpane.errors import Refused
from toolpane.surfaces import LoaderSpec, as_text, check_answer, flaws, loaders


def sent(result):
    """The surface as it leaves the server."""
    surface = msgspec.json.decode(msgspec.json.encode(result))["__surface"]
    assert flaws(surface) == []
    return surface


class Model(BaseModel):
    due_date: date
    total: Decimal


@dataclass
class Data:
    due_date: date
    total: Decimal


class Pair(NamedTuple):
    due_date: date
    total: Decimal


def test_card():
    surface = sent(ui.card("Atlas", "On time", status="Active", progress=0, facts={"Due": date(2027, 3, 1)}))
    assert as_text(surface).split("\n\n") == ["**Atlas**", "Active", "On time", "- Due: 2027-03-01", "Progress: 0%"]


@pytest.mark.parametrize("kind", [dict, Model, Data, Pair])
def test_any_record_makes_a_table_and_a_chart(kind):
    records = [kind(due_date=date(2027, 3, 1), total=Decimal("7.50"))]
    assert as_text(sent(ui.table(iter(records)))) == "| Due date | Total |\n| --- | --- |\n| 2027-03-01 | 7.50 |"
    [chart] = sent(ui.chart(iter(records), "due_date"))["components"]
    assert chart["series"] == [{"key": "total", "label": "Total"}]


def test_database_rows():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        assert sent(ui.table(database.execute("select 1 as n")))["components"][0]["data"] == [{"n": 1}]


def test_columns_come_from_all_rows_which_are_not_copied():
    records = [{"a": 1}, {"userID": 2}]
    [table] = ui.table(records)["__surface"]["components"]
    assert [column["header"] for column in table["columns"]] == ["A", "User ID"]
    assert table["data"][0] is records[0]


def test_fields_that_are_not_shown_are_not_sent():
    records = [{"name": "a", "visits": 1, "token": "secret"}]
    assert "secret" not in str([ui.table(records, {"name": "Who"}), ui.chart(records, "name")])


def test_no_records_still_shows_something():
    assert as_text(sent(ui.table([], title="Orders"))) == "**Orders**\n\nNo rows."
    assert as_text(sent(ui.chart([], "x"))) == "No data."


@pytest.mark.parametrize(("build", "button"), [(ui.action_card, "reject"), (ui.confirmation, "confirm")])
def test_a_decision_with_a_follow_up_needs_a_verified_answer(build, button):
    assert check_answer(sent(build("Sure?")), button, None).name == button
    assert "answered_by" not in sent(build("Sure?"))
    assert sent(build("Sure?", on_action="run"))["answered_by"] == "caller"
    assert sent(build("Sure?", on_action="run", answered_by="admin"))["answered_by"] == "admin"


def test_loader():
    assert loaders(sent(ui.loader("Wait", timeout=3))) == [LoaderSpec("loader", "done", 3, None, 30)]
    with pytest.raises(ValueError, match="never end"):
        ui.loader("Wait")


def test_feedback_needs_a_rating():
    surface = sent(ui.feedback())
    assert check_answer(surface, "submit", {"rating": 5}).data_model == {"rating": 5, "comment": ""}
    with pytest.raises(Refused, match="Rating"):
        check_answer(surface, "submit", None)


def test_a_fact_that_is_true_or_false_reads_yes_or_no():
    parts = ui.card("Order", facts={"Urgent": False, "Paid": True, "Count": 0})["__surface"]["components"]
    assert parts[-1]["items"] == ["Urgent: No", "Paid: Yes", "Count: 0"]


def test_one_key_is_not_taken_for_its_letters():
    records = [{"name": "Hinge", "price": 2}]
    assert ui.table(records, "name") == ui.table(records, ["name"])
    assert ui.action_card("Done?", None, "close") == ui.action_card("Done?", None, ["close"])
