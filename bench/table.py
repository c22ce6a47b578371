"""The one table that a run prints."""

HEAD = "| work | Toolpane | against | its figure | ratio | target | |\n|---|--:|---|--:|--:|--:|---|"


def row(work, ours, unit, against=None, theirs=None, target=None, *, more_is_better=False):
    """A ratio above 1 is in Toolpane's favour."""
    if against is None:
        return f"| {work} | {_figure(ours, unit)} | | | | | |"
    ratio = ours / theirs if more_is_better else theirs / ours
    goal = f"{target:.3g}× | {'met' if ratio >= target else 'missed'}" if target else "|"
    return f"| {work} | {_figure(ours, unit)} | {against} | {_figure(theirs, unit)} | {ratio:.2f}× | {goal} |"


def _figure(value, unit):
    return f"{value:,.{0 if value >= 20 else 1}f} {unit}"
