"""Expense claims: a form, then a manager's approval, then the write."""

import uuid
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from toolpane import App, Context, ui

app = App("expenses", title="Expenses", description="Claim expenses, and see what the team has spent.")

Category = Literal["Travel", "Meals", "Equipment", "Training"]
COLUMNS = {"day": "Day", "purpose": "Purpose", "category": "Category", "amount": "Amount"}

# So that there is something to look at before the first claim: days ago, purpose, category, amount.
SAMPLES = [
    (2, "Train to the customer workshop", "Travel", 148.60),
    (5, "Lunch with two candidates", "Meals", 64.00),
    (9, "Monitor arm", "Equipment", 89.90),
    (13, "Accessibility course", "Training", 320.00),
    (20, "Hotel for the trade fair", "Travel", 276.00),
    (21, "Team dinner at the trade fair", "Meals", 187.50),
    (34, "Headset", "Equipment", 119.00),
]


class Expense(BaseModel):
    purpose: str = Field(min_length=1, max_length=200)
    category: Category
    amount: Decimal = Field(title="Amount (€)", ge=0.01, le=100_000, multiple_of=0.01)
    day: date


@app.tool(title="Spending", verb="GET")
async def show_spending(context: Context) -> ui.Result:
    """Show the team's approved expenses: the total for each category, and every claim."""
    expenses = await approved(context)
    totals = Counter()
    for expense in expenses:
        totals[expense["category"]] += expense["amount"]
    bars = [{"category": category, "total": round(total, 2)} for category, total in totals.most_common()]
    rows = [expense | {"amount": f"€{expense['amount']:,.2f}"} for expense in expenses]
    columns = [{"key": key, "header": header} for key, header in COLUMNS.items()]
    return ui.show(
        ui.Chart(bars, x="category", series=[{"key": "total", "label": "Total (€)"}], title="By category"),
        ui.DataTable(rows, columns=columns, title="Claims", pageSize=5),
        text=f"{len(expenses)} approved expenses, €{totals.total():,.2f} in all.",
    )


@app.tool(title="Claim an expense", verb="CREATE")
def submit_expense(
    purpose: Annotated[str | None, Field(examples=["Taxi from the airport"])] = None,
    category: Annotated[Category | None, Field(examples=["Travel"])] = None,
    amount: Annotated[float | None, Field(description="In euros", examples=[46.5])] = None,
) -> ui.Result:
    """Claim an expense. Pass what you know: the user completes a form, and then a manager decides."""
    known = {"purpose": purpose, "category": category, "amount": amount, "day": date.today()}
    return ui.form(Expense, known, title="New expense", submit="Send for approval", on_action=ask_manager)


def ask_manager(payload, context: Context) -> ui.Result:
    expense = Expense(**payload["dataModel"])
    return ui.show(
        ui.Card(
            ui.Text(f"{context.user.email} claims this for: {expense.purpose}"),
            ui.Row(ui.Badge(expense.category, variant="secondary"), ui.Text(str(expense.day), variant="caption")),
            ui.TextArea("Comment", value=ui.bind("comment"), rows=2),
            ui.Row(ui.Button("Approve", action="approve", variant="primary"), ui.Button("Reject", action="reject")),
            title=f"Approve €{expense.amount:,.2f}?",
        ),
        data={"comment": ""},
        # The claim stays on the server, so what is written is what the manager saw.
        state=expense,
        answered_by="group:managers",
        on_action=record_decision,
    )


async def record_decision(payload, context: Context) -> ui.Result:
    expense, manager = Expense(**payload["state"]), payload["answeredBy"]["email"]
    comment = payload["dataModel"]["comment"]
    if payload["action"]["name"] != "approve":
        return ui.card(expense.purpose, comment, status=f"Rejected by {manager}", variant="destructive")
    record = expense.model_dump(mode="json") | {"amount": float(expense.amount)}
    people = {"claimed_by": context.user.email, "approved_by": manager}
    await context.storage.set(f"expense:{uuid.uuid4()}", record | people)
    return ui.card(f"€{expense.amount:,.2f} recorded", comment, status=f"Approved by {manager}", variant="success")


async def approved(context: Context) -> list[dict]:
    """Newest first, with only the fields that the table shows."""
    samples = [dict(zip(COLUMNS, (str(date.today() - timedelta(ago)), *rest), strict=True)) for ago, *rest in SAMPLES]
    stored = [{key: each[key] for key in COLUMNS} for each in (await context.storage.query("expense:")).values()]
    return sorted(stored + samples, key=lambda expense: expense["day"], reverse=True)
