"""Tells people and other systems what has happened."""
