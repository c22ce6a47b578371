"""A helpdesk. The tickets are samples, and their resolutions are stored."""

from toolpane import ToolError, ui

TICKETS = {
    101: ("The VPN drops every hour", "Urgent", "Sales"),
    102: ("A laptop for the new starter", "Normal", "Design"),
    103: ("The meeting room screen stays black", "Normal", "Finance"),
    104: ("Invoices are going to spam", "Urgent", "Finance"),
    105: ("Access to the analytics dashboard", "Low", "Marketing"),
    106: ("The label printer skips lines", "Low", "Warehouse"),
}


async def list_tickets(payload, context):
    tickets = [await find(number, context) for number in TICKETS]
    if "priority" in payload:
        tickets = [ticket for ticket in tickets if ticket["priority"] == payload["priority"]]
    if not payload.get("includeClosed"):
        tickets = [ticket for ticket in tickets if ticket["status"] == "Open"]
    return ui.table(tickets, ["number", "summary", "priority", "status"], title="Tickets")


async def show_ticket(payload, context):
    return card(await find(payload["number"], context))


async def close_ticket(payload, context):
    number = payload["number"]
    if (await find(number, context))["status"] == "Closed":
        raise ToolError(f"Ticket {number} is already closed.")
    await context.storage.set(f"resolution:{number}", payload["resolution"])
    return card(await find(number, context))


async def find(number, context):
    if number not in TICKETS:
        raise ToolError(f"There is no ticket {number}. `list-tickets` shows their numbers.")
    summary, priority, team = TICKETS[number]
    resolution = await context.storage.get(f"resolution:{number}")
    return {
        "number": number,
        "summary": summary,
        "priority": priority,
        "team": team,
        "status": "Open" if resolution is None else "Closed",
        "resolution": resolution,
    }


def card(ticket):
    return ui.card(
        f"#{ticket['number']} {ticket['summary']}",
        ticket["resolution"],
        status=ticket["status"],
        variant="warning" if ticket["status"] == "Open" else "success",
        facts={"Priority": ticket["priority"], "Team": ticket["team"]},
    )
