"""Loads Atlassian Forge apps."""
