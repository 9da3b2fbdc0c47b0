"""Settings that flags leave open: from the environment, then from the configuration file."""

import math
import os
import tomllib
from pathlib import Path

import click

from lcm_tui.core.errors import BadInput
from lcm_tui.core.settings import Settings, settings_among
from lcm_tui.engine.compaction.strategies import strategy_named

KINDS: dict[str, type] = {
    "window": int,
    "threshold": float,
    "provider": str,
    "model": str,
    "summarizer": str,
    "summarizer_timeout": float,
    "strategy": str,
    "names": bool,
    "words": bool,
    "hybrid": bool,
    "archive_after": int,
    "max_tokens_spent": int,
    "max_turns": int,
}
_EXPECTED = {int: "a whole number above 0", float: "a number above 0", str: "a string", bool: "true or false"}


def config_path() -> Path:
    from platformdirs import user_config_path

    return user_config_path("lcm-tui", appauthor=False) / "config.toml"


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8.") from error


def configured() -> dict[str, object]:
    """Only the settings that are given somewhere. The file's prices take effect at once."""
    return _from_file(config_path()) | _from_environment()


def _from_environment() -> dict[str, object]:
    values: dict[str, object] = {}
    for name, kind in KINDS.items():
        variable = f"LCM_{name.upper()}"
        if text := os.environ.get(variable):
            try:
                value = click.types.convert_type(kind).convert(text, None, None)
            except click.BadParameter:
                value = text
            _check(name, value, variable)
            values[name] = value
    return values


def _from_file(path: Path) -> dict[str, object]:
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
            _check(name, value, f"In {path}, {name}")
        else:
            raise BadInput(f"{path} has an unknown setting {name[:40]!r}; choose from {', '.join(KINDS)}, prices.")
    return {name: value for name, value in values.items() if name in KINDS}


def _check(name: str, value: object, where: str) -> None:
    kind = KINDS[name]
    valid = type(value) is kind or (kind is float and type(value) is int)
    if valid and kind is not bool and isinstance(value, int | float):
        valid = 0 < value < math.inf or (name, value) == ("archive_after", 0)
    if not valid:
        raise BadInput(f"{where} must be {_EXPECTED[kind]}, not {repr(value)[:40]}.")
    try:
        strategy_named(Settings(**settings_among({name: value})).strategy)
    except BadInput as error:
        raise BadInput(f"{where} cannot be used. {error}") from error


def _use_prices(table: object, path: Path) -> None:
    from lcm_tui.analysis import prices

    if not isinstance(table, dict):
        raise BadInput(f'In {path}, prices must be tables, each headed [prices."MODEL"].')
    try:
        prices.set_overrides(table)
    except BadInput as error:
        raise BadInput(f"In {path}: {error}") from error
