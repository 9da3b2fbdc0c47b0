"""Where the store is when none is named."""

import os
from pathlib import Path

from platformdirs import user_data_path


def default_path() -> Path:
    return Path(os.environ.get("LCM_DB") or user_data_path("lcm-tui", appauthor=False) / "lcm.db")
