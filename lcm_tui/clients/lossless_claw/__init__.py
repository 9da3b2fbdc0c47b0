"""lossless-claw, a context engine for OpenClaw."""

import re

from lcm_tui.clients.client import Client, Home, folder_from
from lcm_tui.clients.openclaw import state_folder


def _homes() -> list[Home]:
    file = folder_from("LCM_DATABASE_PATH", state_folder() / "lcm.db")
    return [Home(file.parent, 0, re.escape(file.name))]


CLIENT = Client("lossless-claw", "lossless-claw", __name__, _homes)
