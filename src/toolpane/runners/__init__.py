"""Runs a handler, in whatever language it is written."""
