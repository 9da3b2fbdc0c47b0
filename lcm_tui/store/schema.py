"""Named migrations: the SQL files in `migrations/`, applied in the order of their names."""

import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING

from lcm_tui.core.errors import StoreError

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = 0x4C434D54  # "LCMT"
_SCRIPTS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def is_current(db: sqlite3.Connection, path: Path) -> bool:
    """Whether the store needs no migration. Refuses another program's database and a newer store."""
    application, objects = db.execute(
        "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
    ).fetchone()
    if application != APPLICATION_ID:
        if application or objects:
            raise StoreError(f"{path} is another program's database, not an lcm-tui store; choose another --db.")
        if path.stat().st_size == 1:  # SQLite takes a file of one byte for an empty one, and would overwrite it.
            raise StoreError(f"{path} is not an lcm-tui store; choose another --db.")
        return False
    applied = {name for (name,) in db.execute("SELECT name FROM _sqlite_migrations")}
    known = {script.stem for script in _SCRIPTS}
    if applied - known:
        raise StoreError(f"{path} was written by a newer lcm-tui; upgrade to open it.")
    return applied == known


def migrate(db: "Database") -> None:
    from sqlite_utils import Migrations

    migrations = Migrations("lcm")
    for script in _SCRIPTS:
        migrations(name=script.stem)(lambda db, script=script: db.executescript(script.read_text("utf-8")))
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    migrations.apply(db)
