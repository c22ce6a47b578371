"""The syntax, values, operators and functions of the language. Nothing here knows of a run."""
