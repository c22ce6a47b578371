"""Prints the card as a page of Prefab's bundled renderer. Its data is in the page, so it waits for no host."""

from prefab_ui.app import PrefabApp
from prefab_ui.components import Badge, Card, CardContent, Heading, Progress

with Card() as view, CardContent():
    Heading("Spring release")
    Badge("on track")
    Progress(value=64)

print(PrefabApp(view=view).html(renderer_mode="bundled"))
