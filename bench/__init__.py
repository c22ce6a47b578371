"""Toolpane and its peers, side by side. Run `python -m bench --help`."""
