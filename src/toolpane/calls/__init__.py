"""The one call path, and the asks that it opens."""
