from tests.store.conftest import connect, data, database

__all__ = ["connect", "data", "database"]
