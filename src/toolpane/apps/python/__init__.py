"""Loads plain Python apps, and imports the Python of any app."""
