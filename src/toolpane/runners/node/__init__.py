"""Runs JavaScript in warm Node processes."""
