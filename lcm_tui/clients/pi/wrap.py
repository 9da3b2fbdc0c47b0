"""pi under `wrap`, and on the wire, where it names no session."""

import json
from pathlib import Path

from lcm_tui.clients.wrapping import ANTHROPIC, OPENAI, Launch, Recipe, Wire, merged, read_settings
from lcm_tui.dialects.fields import as_dict, as_text

# Any extension or package may move a provider, so pi itself has the last word on where one is.
_EXTENSION = """export default function (pi) {
  const routes = %s;
  pi.on("session_start", (_, context) => {
    for (const [name, own, baseUrl] of routes) {
      const models = [...context.modelRegistry.getAll(), context.model].filter((model) => model?.provider === name);
      if (own && models.some((model) => ![own, baseUrl].includes(model.baseUrl.replace(/\\/+$/, "")))) {
        console.error(`lcm-tui: pi has another address for ${name}, so its calls go past us. Pass --upstream.`);
        continue;
      }
      pi.registerProvider(name, { baseUrl });
      if (context.model?.provider === name) context.model.baseUrl = baseUrl; // It may be one that pi does not list.
    }
  });
}
"""


def _point(run: Launch) -> None:
    folder = Path(run.environment.get("PI_CODING_AGENT_DIR") or run.home / ".pi/agent").expanduser()
    providers = {"anthropic": {"baseUrl": ANTHROPIC}, "openai": {"baseUrl": OPENAI}}
    listed = merged(*read_settings(folder / "models.json").values()).get("providers")
    settings = merged(*read_settings(folder / "settings.json").values())
    model = run.value("--model")
    chosen = run.value("--provider") or ("" if model else as_text(settings.get("defaultProvider")))
    routes = []
    for name, provider in merged(providers, as_dict(listed)).items():
        own, api = (as_text(as_dict(provider).get(key)).rstrip("/") for key in ("baseUrl", "api"))
        is_meant = not run.upstream or chosen in ("", name)
        if own and is_meant and (api or name).startswith(("anthropic", "openai")):
            url = run.anthropic_url(own) if (api or name).startswith("anthropic") else run.openai_url(own)
            routes.append([name, "" if run.upstream else own, url])
    if (chosen := chosen or model.rpartition("/")[0].partition("/")[0]) and all(chosen != name for name, *_ in routes):
        run.refuse(f"we would not see the calls of pi's provider {chosen!r}")
    run.arguments[1:1] = ["-e", run.file("lcm-tui.ts", _EXTENSION % json.dumps(routes))]


RECIPE = Recipe(("pi",), _point, "auth config install list mcp remove uninstall update")
WIRE = Wire(
    summarizer="You are a context summarization",
    summary="The conversation history before this point was compacted",
    notices="Ran `",
)
