"""Alibaba's Qwen Code."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, folder_from


def _homes() -> list[Home]:
    root = folder_from("QWEN_RUNTIME_DIR", folder_from("QWEN_HOME", Path.home() / ".qwen"))
    return [Home(root / "projects", 2, r"[0-9a-f-]{32,36}\.jsonl")]


CLIENT = Client("qwen-code", "Qwen Code", __name__, _homes, memory_file="QWEN.md")
