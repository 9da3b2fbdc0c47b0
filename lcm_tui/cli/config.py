"""Settings that flags leave open: from the environment, then from the configuration file."""

import math
import os
import tomllib
from pathlib import Path
from typing import Any

import click

from lcm_tui.core.errors import BadInput

KINDS: dict[str, type] = {
    "window": int,
    "threshold": float,
    "model": str,
    "summarizer": str,
    "summarizer_timeout": float,
    "strategy": str,
    "names": bool,
    "hybrid": bool,
    "archive_after": int,
    "max_tokens_spent": int,
    "max_turns": int,
}
_EXPECTED = {int: "a whole number, 0 or more", float: "a number above 0", str: "a string", bool: "true or false"}


def config_path() -> Path:
    from platformdirs import user_config_path

    return user_config_path("lcm-tui", appauthor=False) / "config.toml"


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8.") from error


def configured() -> dict[str, Any]:
    """Only the settings that are given somewhere. The file's prices take effect at once."""
    return _from_file(config_path()) | _from_environment()


def _from_environment() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, kind in KINDS.items():
        variable = f"LCM_{name.upper()}"
        if text := os.environ.get(variable):
            try:
                value = click.types.convert_type(kind).convert(text, None, None)
            except click.BadParameter:
                value = text
            values[name] = _checked(value, kind, variable)
    return values


def _from_file(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        values = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}; correct or remove it.") from error
    for name, value in values.items():
        if name == "prices":
            _use_prices(value, path)
        elif name in KINDS:
            _checked(value, KINDS[name], f"In {path}, {name}")
        else:
            raise BadInput(f"{path} has an unknown setting {name[:40]!r}; choose from {', '.join(KINDS)}, prices.")
    return {name: value for name, value in values.items() if name in KINDS}


def _checked(value: Any, kind: type, where: str) -> Any:
    valid = type(value) in (int, float) and 0 < value < math.inf if kind is float else type(value) is kind
    if not valid or (kind is int and value < 0):
        raise BadInput(f"{where} must be {_EXPECTED[kind]}, not {repr(value)[:40]}.")
    return value


def _use_prices(table: Any, path: Path) -> None:
    from lcm_tui.analysis import prices

    if not isinstance(table, dict):
        raise BadInput(f'In {path}, prices must be tables, each headed [prices."MODEL"].')
    try:
        prices.set_overrides(table)
    except BadInput as error:
        raise BadInput(f"In {path}: {error}") from error
