"""Expense claims: small ones are recorded at once, and larger ones wait for one or two people in finance."""

from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from toolpane import App, Approval, Context, ui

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


async def history(category: Category, context: Context) -> ui.Result:
    claims = [each for each in await approved(context) if each["category"] == category]
    rows = [each | {"amount": f"€{each['amount']:,.2f}"} for each in claims]
    return ui.table(rows, title=f"Earlier claims for {category.lower()}")


POLICY = [
    Approval(
        "group:finance",
        when="args.amount >= 100",
        edit=["amount"],
        edit_when="args.amount <= asked.amount",
        preview=history,
        remind="1d",
    ),
    Approval("group:finance", when="args.amount > 5000", preview=history, remind="1d"),
]


@app.tool(title="Claim an expense", verb="CREATE", approval=POLICY)
async def submit_expense(
    purpose: Annotated[str, Field(min_length=1, max_length=200, examples=["Flight to the trade fair"])],
    category: Annotated[Category, Field(examples=["Travel"])],
    amount: Annotated[Decimal, Field(description="In euros", ge=0.01, le=100_000, decimal_places=2, examples=[246.5])],
    context: Context,
) -> ui.Result:
    """Claim an expense. From €100 one person in finance must approve it, and above €5,000 two."""
    approvers = [each.email for each in context.approvals]
    claim = {"day": str(date.today()), "purpose": purpose, "category": category, "amount": float(amount)}
    # The call's id is the key, so a call that is run again records nothing twice.
    people = {"claimed_by": context.user.email, "approved_by": approvers}
    await context.storage.set(f"expense:{context.call_id}", claim | people)
    status = f"Approved by {' and '.join(approvers)}" if approvers else "Needed no approval"
    return ui.card(f"€{amount:,.2f} recorded", purpose, status=status, variant="success")


async def approved(context: Context) -> list[dict]:
    """Newest first, with only the fields that the table shows."""
    samples = [dict(zip(COLUMNS, (str(date.today() - timedelta(ago)), *rest), strict=True)) for ago, *rest in SAMPLES]
    stored = [{key: each[key] for key in COLUMNS} for each in (await context.storage.query("expense:")).values()]
    return sorted(stored + samples, key=lambda expense: expense["day"], reverse=True)
