from toolpane import App

app = App("many")


async def find_orders(customer: str, city: str = "", limit: int = 20):
    """Find a customer's orders."""
    return f"No orders for {customer}."


for number in range(500):
    app.tool(name=f"find_orders_{number}", verb="GET")(find_orders)
