"""The work that Toolpane's tools and the Python SDK's both do."""


def card(title, status, progress):
    surface = {
        "surface_id": "release",
        "catalog_id": "prisme://blocks/v1",
        "wait_for_action": False,
        "components": [
            {"id": "frame", "component": "Card", "children": ["name", "state", "done"]},
            {"id": "name", "component": "Text", "variant": "heading", "content": {"path": "/release/title"}},
            {"id": "state", "component": "Badge", "label": {"path": "/release/status"}},
            {"id": "done", "component": "Progress", "max": 100, "value": {"path": "/release/progress"}},
        ],
        "data_model": {"release": {"title": title, "status": status, "progress": progress}},
    }
    return f"{title} is {status}, at {progress:g}%.", surface


ORDERS = [
    {
        "order": n,
        "customer": f"Customer {n * 7919 % 10_007}",
        "city": "Lyon",
        "total": n * 37 % 1000 + 0.5,
        "paid": n % 3 > 0,
    }
    for n in range(1, 10_001)
]


def table(count):
    columns = [{"key": key, "header": key.title()} for key in ORDERS[0]]
    shown = {"id": "orders", "component": "DataTable", "columns": columns, "data": ORDERS[:count]}
    return f"{count} orders.", {"surface_id": "orders", "catalog_id": "prisme://blocks/v1", "components": [shown]}
