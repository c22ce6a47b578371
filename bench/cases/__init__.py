"""Each case is an async generator of the table's rows."""
