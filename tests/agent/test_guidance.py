"""Opening a chat; memory, skills and plan mode."""

import pytest

from lcm_tui.agent.notes import find_skills
from lcm_tui.agent.options import DEFAULT_MODEL, DEFAULT_SUMMARIZER, ChatOptions, is_planning
from lcm_tui.agent.setup import SYSTEM, open_chat
from lcm_tui.core.errors import LcmError
from lcm_tui.store import catalog
from tests.support.server import Server, in_order, thinking, tool
from tests.support.sessions import session_with, turns


def add_skill(folder, text, name="deploy"):
    path = folder / ".claude" / "skills" / name / "SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_bytes(text.encode())


def tool_names(session):
    return {definition["name"] for definition in session.settings.tools}


def test_the_summarizer_is_the_same_model_on_another_server(store, folder, monkeypatch):
    assert open_chat(store, ChatOptions(folder, model="local")).settings.summarizer == "local"
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    assert open_chat(store, ChatOptions(folder)).settings.summarizer == DEFAULT_SUMMARIZER


def test_a_resumed_session_keeps_what_no_flag_overrides(store, folder):
    session = open_chat(store, ChatOptions(folder, model="a", window=20_000, system="Be brief.", plan=True))
    assert open_chat(store, ChatOptions(folder), session).ledger.head().step == 1
    resumed = open_chat(store, ChatOptions(folder, window=30_000), session)
    assert (resumed.id, resumed.settings.model, resumed.settings.window) == (session.id, "a", 30_000)
    assert resumed.settings.system == "Be brief." and is_planning(resumed)


def test_a_transcript_is_forked(store, folder):
    recorded = session_with(store, turns(1), "recorded", model="gpt", system="Use apply_patch.")
    live = open_chat(store, ChatOptions(folder), recorded)
    assert catalog.info(live.ledger).parent == recorded.id
    assert (live.layout.session_kind, live.settings.model, live.settings.system) == ("live", DEFAULT_MODEL, SYSTEM)
    assert recorded.settings.model == "gpt"


@pytest.mark.parametrize("options", [{"window": 100}, {"window": 4000, "system": "word " * 4000}, {"strategy": "no"}])
def test_bad_options_leave_no_session_behind(store, folder, options):
    recorded = session_with(store, turns(1), "recorded")
    for session in (None, recorded):
        with pytest.raises(LcmError):
            open_chat(store, ChatOptions(folder, **options), session)
    assert len(catalog.sessions(store)) == 1


def test_small_windows_get_fewer_tools(store, folder):
    small, usual = (open_chat(store, ChatOptions(folder, window=window)) for window in (8000, 16_000))
    essential = {
        "read_file",
        "list_files",
        "search_files",
        "write_file",
        "edit_file",
        "bash",
        "lcm_grep",
        "lcm_describe",
    }
    assert tool_names(small) == essential
    assert tool_names(usual) - essential == {
        "task",
        "tasks",
        "llm_map",
        "agentic_map",
        "commit_state",
        "swap_in",
        "swap_out",
    }
    assert all(session.view().tokens < session.settings.limit / 4 for session in (small, usual))


async def test_memory_has_a_row_and_its_changes_are_events(make_agent, folder):
    (folder / "CLAUDE.md").write_text("Use tabs.")
    with Server(in_order([thinking(), "One."], [thinking(), "Two."])) as server:
        agent = make_agent()
        await agent.turn("First")
        await agent.turn("Second")
        assert agent.session.ledger.find_events("settings") == []
        (folder / "AGENTS.md").write_text("Use spaces. " + "More words. " * 20_000)
        await agent.turn("Third")
    assert ["Use tabs." in request.system_text for request in server.calls] == [True, True, False]
    assert "Use spaces." in server.calls[2].system_text
    assert [event.data["changed"] for event in agent.session.ledger.find_events("settings")] == [["memory"]]
    assert 0 < agent.session.view().totals["memory"] < 4000
    assert server.refusals == []


def test_memory_does_not_follow_a_link_out_of_the_folder(store, folder, tmp_path):
    (tmp_path / "secret").write_text("secret")
    (folder / "AGENTS.md").symlink_to(tmp_path / "secret")
    assert open_chat(store, ChatOptions(folder)).layout.notes == ()


async def test_a_skill_costs_one_line_until_it_is_loaded(make_agent, folder):
    add_skill(folder, "---\nname: deploy\ndescription: Ship it\n---\nRun make release.")
    with Server(in_order([tool("load_skill", name="deploy"), tool("load_skill", name="../x")])) as server:
        await make_agent().turn("Deploy.")
    assert "\ndeploy: Ship it\n" in server.calls[0].system_text
    assert "make release" not in str(server.calls[0])
    assert "Run make release." in server.calls[1].results[0]
    assert "there are: deploy" in server.calls[1].results[1]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff---\r\ndescription: 'Ship: now'\r\n---\r\nBody",
        "---\ndescription: >\n  Ship:\n  now\n---\nBody",
        "---\ndescription: Ship: now\n---\nBody",
        "# Title\n\nShip: now\n",
    ],
)
def test_skill_descriptions_as_people_write_them(folder, text):
    add_skill(folder, text)
    assert [skill.description for skill in find_skills(folder)] == ["Ship: now"]


async def test_plan_mode_is_read_only_until_a_plan_is_accepted(make_agent, folder):
    asked, answers = [], iter(["no", "session", "once"])

    async def approve(approval):
        asked.append((approval.kind, list(folder.iterdir())))
        return next(answers)

    steps = [
        [tool("write_file", path="early", content=""), tool("bash", command="touch early")],
        tool("submit_plan", plan="Bad plan"),
        [thinking("Hmm."), tool("submit_plan", plan="Good plan")],
        tool("write_file", path="late", content="x"),
    ]
    with Server(in_order(*steps)) as server:
        agent = make_agent(plan=True, approve=approve)
        await agent.turn("Change it.")
    assert asked == [("plan", []), ("plan", []), ("diff", [])]
    assert [path.name for path in folder.iterdir()] == ["late"]
    assert ["bash" in request.tool_names for request in server.calls] == [False, False, False, True, True]
    assert "Good plan" in server.calls[3].text and "accepted the plan" in server.calls[3].text
    assert server.refusals == []
