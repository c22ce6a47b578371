from dataclasses import dataclass

from toolpane import ui


@dataclass
class Task:
    title: str
    urgent: bool = False


async def list_tasks(payload, context):
    return ui.table(await context.storage.get(context.user.id, []), title="Tasks")


def add_task(payload, context):
    return ui.form(Task, {"title": payload.get("title")}, submit="Add", on_action=save_task)


async def save_task(payload, context):
    """The server runs this once, when the form is answered."""
    task = Task(**payload["dataModel"])
    await context.storage.update(context.user.id, lambda tasks: [*tasks, task], default=[])
    return f"Added: {task.title}"
