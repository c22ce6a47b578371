"""Shorthand for the JSON of components."""


def part(id, component, **props):
    return {"id": id, "component": component, **props}


def at(path, **rest):
    return {"path": path, **rest}


def text(id, content=None, **props):
    return part(id, "Text", content=id if content is None else content, **props)


SEND = part("send", "Button", label="Send", action="submit")
