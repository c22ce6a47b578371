"""Puts the doors together into a running server."""
