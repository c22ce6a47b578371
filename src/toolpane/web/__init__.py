"""The web door: Toolpane's pages, and the plain endpoints of workspaces."""
