"""Agents and their conversations: all of the chat, the studio and the widget except their pages.

A server calls `start(core)` once in each worker. Every function here is async, unless it says otherwise, and takes
the core first. Most then take a `Caller`: a member's comes from `caller_in`, and a widget visitor's from
`visitor_of`. Each checks that caller's rights itself, and raises a `Refused` whose message is fit to show.

Agents
    `list_agents`, `get_agent`, `save_agent`, `delete_agent`, `may_create`; `export_agent`, `import_agent`;
    `installed_apps` and `probe`, to attach a capability; `tools_of`; `model_of`, which is empty where no model is
    configured, and `NO_MODEL`, which says how to add one.

Conversations
    `list_conversations`, `create_conversation`, `delete_conversation`; `send`, `run_tool`, `stop`, `retry`. These
    return at once, and the turn goes on in the background. `read` gives the entries, and waits for changes:

        changes = await read(core, caller, conversation_id)
        while True:
            ...  # draw each of `changes.entries` by its `number`, and erase those in `changes.removed`
            changes = await read(core, caller, conversation_id, after=changes.conversation.revision, seconds=25)

    An entry's `ask_id` is shown and answered as any ask is (`toolpane.calls.asks.find_ask`, `views`, `answers`), for
    visitors too. The turn resumes by itself.

Remote servers behind OAuth
    An entry whose status is `connect` is a Connect card. `begin_connect` gives the URL to send the person to, and the
    route `CALLBACK_PATH` calls `finish_connect`. `disconnect` forgets the person's tokens.

Widgets
    `get_widget`, `set_widget`, `remove_widget` and `new_widget_key`, for admins; `visitor_token`, for the host's back
    end; `widget_origins` and `visitor_of`, for the widget's requests.
"""

from toolpane.agents.connect import begin_connect, disconnect, finish_connect
from toolpane.agents.conversations import (
    Changes,
    create_conversation,
    delete_conversation,
    list_conversations,
    read,
    retry,
    run_tool,
    send,
    stop,
)
from toolpane.agents.definitions import Agent, Capability, Definition
from toolpane.agents.directory import (
    caller_in,
    delete_agent,
    get_agent,
    installed_apps,
    list_agents,
    may_create,
    save_agent,
)
from toolpane.agents.files import export_agent, import_agent
from toolpane.agents.models import NO_MODEL, model_of
from toolpane.agents.remotes import CALLBACK_PATH
from toolpane.agents.sweep import start
from toolpane.agents.toolbox import AgentTool, Toolbox, probe, tools_of
from toolpane.agents.transcript import Conversation, Entry
from toolpane.agents.widgets import (
    VISITOR_SECONDS,
    Widget,
    get_widget,
    new_widget_key,
    remove_widget,
    set_widget,
    visitor_of,
    visitor_token,
    widget_origins,
)

__all__ = [
    "CALLBACK_PATH",
    "NO_MODEL",
    "VISITOR_SECONDS",
    "Agent",
    "AgentTool",
    "Capability",
    "Changes",
    "Conversation",
    "Definition",
    "Entry",
    "Toolbox",
    "Widget",
    "begin_connect",
    "caller_in",
    "create_conversation",
    "delete_agent",
    "delete_conversation",
    "disconnect",
    "export_agent",
    "finish_connect",
    "get_agent",
    "get_widget",
    "import_agent",
    "installed_apps",
    "list_agents",
    "list_conversations",
    "may_create",
    "model_of",
    "new_widget_key",
    "probe",
    "read",
    "remove_widget",
    "retry",
    "run_tool",
    "save_agent",
    "send",
    "set_widget",
    "start",
    "stop",
    "tools_of",
    "visitor_of",
    "visitor_token",
    "widget_origins",
]
