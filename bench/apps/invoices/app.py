from toolpane import App

app = App("invoices")


@app.tool(verb="UPDATE", approval="admin")
def pay(invoice: str, vendor: str, amount: int):
    """Pay an invoice."""
    return "Paid."
