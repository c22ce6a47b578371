"""Tells other systems what has happened."""
