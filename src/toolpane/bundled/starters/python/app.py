from pydantic import BaseModel

from toolpane import App, Context, ui

app = App("my-app", description="Keep a list of tasks.")


class Task(BaseModel):
    title: str
    urgent: bool = False


@app.tool(verb="GET")
async def list_tasks(context: Context):
    """Show the user's tasks as a table."""
    return ui.table(await context.storage.get(context.user.id, []), title="Tasks")


@app.tool(verb="CREATE")
def add_task(title: str | None = None):
    """Add a task. The user checks it in a form first.

    Args:
        title: What has to be done.
    """
    return ui.form(Task, {"title": title}, submit="Add", on_action=save_task)


async def save_task(payload, context: Context):
    """The server runs this once, when the form is answered."""
    task = Task(**payload["dataModel"])
    await context.storage.update(context.user.id, lambda tasks: [*tasks, task], default=[])
    return f"Added: {task.title}"
