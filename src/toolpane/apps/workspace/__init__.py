"""Loads Prisme.ai workspaces."""
