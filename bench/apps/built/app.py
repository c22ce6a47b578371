"""The card as the README would write it: a plain `def`, builders, and its data in its components."""

from toolpane import App, ui

app = App("built")


@app.tool(verb="GET")
def show_card(title: str, status: str, progress: float):
    """Show how a release stands."""
    card = ui.Card(ui.Text(title, variant="heading"), ui.Badge(status), ui.Progress(progress))
    return ui.show(card, text=f"{title} is {status}, at {progress:g}%.")
