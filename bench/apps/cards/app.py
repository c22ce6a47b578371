import work

from toolpane import App

app = App("cards")


@app.tool(verb="GET")
async def show_card(title: str, status: str, progress: float):
    """Show how a release stands."""
    text, surface = work.card(title, status, progress)
    return {"content": [{"type": "text", "text": text}], "__surface": surface}
