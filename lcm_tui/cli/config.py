"""Settings that flags leave open: from the environment, then from the configuration file."""

import os
from contextlib import suppress
from pathlib import Path

import click

from lcm_tui.core.errors import BadInput
from lcm_tui.core.settings import Settings, settings_among
from lcm_tui.core.stored import checked

KEYS = [
    "window", "threshold", "strategy", "summarizer", "summarizer_timeout", "words", "names", "hybrid", "archive_after",
    "provider", "model", "max_tokens_spent", "max_turns",
]  # fmt: skip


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
    for name in KEYS:
        if text := os.environ.get(variable := f"LCM_{name.upper()}"):
            value: object = text
            with suppress(click.BadParameter):  # As a flag would be read.
                value = click.types.convert_type(None, getattr(Settings, name, 0)).convert(text, None, None)
            values[name] = _checked(name, value, variable)
    return values


def _from_file(path: Path) -> dict[str, object]:
    if not path.exists():
        return {}
    import tomllib

    try:
        values = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}; correct or remove it.") from error
    if unknown := values.keys() - {*KEYS, "prices"}:
        raise BadInput(f"{path} has an unknown setting {min(unknown)[:40]!r}; choose from {', '.join(KEYS)}, prices.")
    settings = {name: _checked(name, value, str(path)) for name, value in values.items()}
    return {name: value for name, value in settings.items() if name != "prices"}


def _checked(name: str, value: object, origin: str) -> object:
    from lcm_tui.engine.compaction.strategies import strategy_named

    try:
        if name == "prices":
            from lcm_tui.analysis import prices

            prices.set_overrides(checked(value, dict[str, object], "setting prices"))
        elif name.startswith("max_"):
            if checked(value, int, name) < 1:
                raise BadInput(f"The {name} must be above 0.")
        else:
            strategy_named(Settings(**settings_among({name: value})).strategy)
    except BadInput as error:
        raise BadInput(f"In {origin}: {error}") from error
    return value
