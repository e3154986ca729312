"""The store on PostgreSQL, SQLite, MySQL and MariaDB. Drivers are imported when chosen."""

from .schema import schema_script
from .store import SqlStore

__all__ = ["SqlStore", "schema_script"]
