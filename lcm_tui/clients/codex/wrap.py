"""Codex under `wrap`, and on the wire."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path

from lcm_tui.clients.wrapping import OPENAI, SERVER, Launch, Purpose, Recipe, Wire, merged, nested, read_settings
from lcm_tui.core.meter import gpt_version
from lcm_tui.dialects.fields import Json, arguments_of, as_count, as_dict, as_text

MACHINE_FOLDER = Path("/etc/codex")
BY_LOGIN = {"chatgpt-account-id": "https://chatgpt.com/backend-api/codex"}
"""Where it goes by default with a ChatGPT login, which shows only in its requests."""
_WINDOW = 272_000
_LARGER_WINDOWS = dict.fromkeys(("gpt-6.1-sol", "gpt-6.1-terra", "gpt-6.2-sol"), 500_000)
"""As `codex debug models` lists them in 0.177.3."""


def _point(run: Launch) -> None:
    if flag := run.given("--oss", "--local-provider", "--remote", "--cloud"):
        run.refuse(f"with {flag}, Codex takes no address from us, so we would not see its calls")
    home = Path(run.environment.get("CODEX_HOME") or run.home / ".codex")
    overrides = list(run.flags("-c", "--config"))
    given = merged(*(_override(value) for _, _, value in overrides))
    config = merged(*read_settings(*[home / "config.toml"] * (not run.given("--ignore-user-config"))).values())
    if profile := run.value("-p", "--profile") or as_text(given.get("profile") or config.get("profile")):
        in_file = read_settings(home / f"{profile}.config.toml").values()
        config = merged(config, as_dict(nested(config, "profiles", profile)), *in_file)
    config = merged(config, given)

    name = as_text(config.get("model_provider")) or "openai"
    keys = ("openai_base_url",) if name == "openai" else ("model_providers", name, "base_url")
    in_project = run.project_files(".codex/config.toml", below=run.value("-C", "--cd"))
    others = read_settings(
        *(path for path in in_project if path.parent != home.resolve()),
        MACHINE_FOLDER / "config.toml",
        MACHINE_FOLDER / "managed_config.toml",
    )
    for source, settings in others.items():
        if not run.upstream and (other := given.get("model_provider") or settings.get("model_provider", name)) != name:
            run.ask_for_upstream(f"{source} chooses the provider {other!r}")
    if name != "openai" and ("bedrock" in name or not nested(config, "model_providers", name)):
        run.refuse(f"Codex's provider {name!r} is not one from your config.toml whose calls we can read")
    unsure = {source: nested(settings, *keys) for source, settings in others.items() if not nested(given, *keys)}
    if not (own := nested(config, *keys)):
        unsure |= run.variable("OPENAI_BASE_URL")  # Only older versions heed it.
    url = run.certain(OPENAI, {"Codex's configuration": own}, unsure)
    ours: Json = {".".join(keys): run.openai_url(url, None if own else BY_LOGIN)}
    if run.recall:
        server = {"command": run.recall[0], "args": run.recall[1:], "required": True}
        ours |= {f"mcp_servers.{SERVER}.{name}": value for name, value in server.items()}
    run.window = as_count(config.get("model_context_window"))
    at = overrides[-1][1] if overrides else 1
    run.arguments[at:at] = [
        word for name, value in ours.items() for word in ("-c", f"{name}={json.dumps(value, ensure_ascii=False)}")
    ]


def _override(text: str) -> Json:
    """Codex takes a value that is not TOML as a string."""
    name, _, value = text.partition("=")
    try:
        result = tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        result = value.strip()
    for key in reversed(name.strip().split(".")):
        result = {key: result}
    return as_dict(result)


def _purpose(headers: Mapping[str, str], last_item: Json) -> Purpose | None:
    about = arguments_of(headers.get("x-codex-turn-metadata"))
    if about.get("request_kind") == "compaction" or last_item.get("type") == "compaction_trigger":
        return "summary"
    if about.get("thread_source") == "thread_title":
        return "title"
    return None if as_text(about.get("request_kind")) in ("", "turn") else "side request"


def _limits(model: str, headers: Mapping[str, str]) -> tuple[int, int]:
    return _LARGER_WINDOWS.get(model, _WINDOW if gpt_version(model) >= (5, 0) else 0), 0


RECIPE = Recipe(
    ("codex",),
    _point,
    "apply archive cloud completion debug delete doctor features help login logout mcp migrate-rollouts plugin queue "
    "remote-control sandbox unarchive update",
)
WIRE = Wire(
    user_agent="codex",
    session_headers=("thread-id", "session-id", "session_id"),
    parent_header="x-codex-parent-thread-id",
    own_headers=("x-codex-", "x-openai-", "x-client-request-id"),
    stated_purpose=_purpose,
    asks=(("summary", "You are performing a CONTEXT CHECKPOINT"),),
    summary="Another language model started to solve",
    notices=r"<[\w-]+_notification|<turn_aborted",
    limits=_limits,
    idle_event=b'event: keepalive\ndata: {"type": "keepalive"}\n\n',
    titles_apart=True,
)
