"""Agents and their conversations: all of the chat, the studio and the widget except their pages.

A server calls `start(core)` once in each worker. Most other functions take a `Caller`, from `caller_in` or
`visitor_of`, and check that caller's rights themselves. `send`, `run_tool`, `stop` and `retry` return at once, and the
turn goes on in the background; `read` gives its entries as they change.
"""

from toolpane.agents.connect import begin_connect, disconnect, finish_connect
from toolpane.agents.conversations import (
    Changes,
    create_conversation,
    delete_conversation,
    list_conversations,
    read,
    rename_conversation,
    retry,
    run_tool,
    send,
    stop,
    topics_of,
)
from toolpane.agents.definitions import Agent, AgentTool, Capability, Definition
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
from toolpane.agents.model_tools import MAX_TOOLS, within_limit
from toolpane.agents.models import NO_ANSWER, NO_MODEL, model_of
from toolpane.agents.toolbox import Toolbox, probe, tools_of
from toolpane.agents.transcript import Conversation, Entry
from toolpane.agents.turns import start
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
