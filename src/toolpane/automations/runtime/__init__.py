"""Compiles syntax trees to closures, and holds the state of a run."""
