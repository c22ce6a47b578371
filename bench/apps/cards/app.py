import work

from toolpane import App, ui

app = App("cards")


def shown(text, surface):
    return {"content": [{"type": "text", "text": text}], "__surface": surface}


@app.tool(verb="GET")
async def show_card(title: str, status: str, progress: float):
    """Show how a release stands."""
    return shown(*work.card(title, status, progress))


@app.tool(verb="GET")
async def show_table(count: int):
    """Show the first orders."""
    return shown(*work.table(count))


@app.tool(verb="GET")
async def read_note(key: str, context):
    """Read a note."""
    return await context.storage.get(key)


@app.tool(verb="UPDATE")
async def write_note(key: str, text: str, context):
    """Save a note."""
    await context.storage.set(key, text)
    return f"Saved {key}."


@app.tool(verb="GET")
async def ask_name(question: str):
    """Ask the user for a name."""
    return ui.show(
        ui.Text(question), ui.TextField(label="Name", value=ui.bind("name")), ui.Button("Send", action="send")
    )
