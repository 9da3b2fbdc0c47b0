from tests.support.commands import driven_elsewhere
from tests.support.sessions import session_with, turns


def test_a_dry_run_previews_what_compact_then_does(cli, plain):
    preview = cli.json("compact", plain.id, "--dry-run", "--focus", "module_1")
    assert not preview["changed"]
    assert plain.view().step == 25
    assert preview["summaries"][-1]["text"].splitlines()[0] in cli.text("compact", plain.id, "--dry-run")
    done = cli.json("compact", plain.id, "--focus", "module_1")
    assert done["changed"]
    assert done["before"] == preview["before"] > done["after"] == preview["after"]
    assert cli.json("dag", plain.id)["summaries"] == preview["summaries"]


def test_undo_restores_the_prompt_and_then_has_nothing_to_do(cli, plain):
    before = cli.json("prompt", plain.id)["request"]
    assert "→" in cli.text("compact", plain.id)
    assert cli.json("undo", plain.id)["changed"]
    assert cli.json("prompt", plain.id)["request"] == before
    again = cli.json("undo", plain.id)
    assert (again["changed"], again["reason"][:15]) == (False, "Nothing to undo")


def test_a_pin_brings_a_message_back(cli, compacted):
    first = cli.json("messages", compacted.id)[0]["id"]

    def pins():
        return [part["id"] for part in cli.json("prompt", compacted.id)["parts"] if part["kind"] == "pin"]

    assert cli.json("pin", compacted.id, first)["changed"]
    assert pins() == [first]
    assert cli.json("unpin", compacted.id, "#1")["changed"]
    assert pins() == []
    assert "is a summary" in cli.failure("pin", compacted.id, compacted.view().summaries[0].id)


def test_a_fork_has_the_prompt_of_its_step(cli, compacted):
    fork = cli.json("fork", compacted.id, "--at", 70)["session"]
    assert cli.json("prompt", fork) == cli.json("prompt", compacted.id, "--at", 70)
    assert "chat --session" in cli.text("fork", compacted.id)


def test_a_second_driver_is_told_and_a_killed_one_leaves_no_lock(cli, store, plain):
    with driven_elsewhere(store, plain.id):
        for arguments in (["run", "Hi", "--session", plain.id], ["forget", plain.id, "--yes"]):
            assert f"Another process is driving session {plain.id}" in cli.failure(*arguments)
        assert len(cli.json("messages", plain.id)) == 24
        assert cli.json("compact", plain.id)["changed"] and cli.json("undo", plain.id)["changed"]
    assert cli.json("forget", plain.id, "--yes")["forgotten"] == [plain.id]


def test_compact_says_when_the_summarizer_failed(cli, plain):
    assert "failed and a fallback was used" in cli.json("compact", plain.id, "--summarizer", "some-model")["reason"]


def test_a_fork_of_another_agents_session_says_what_changes(cli, store):
    session = session_with(store, turns(1), "recorded", model="gpt-5.4")
    assert "its own system prompt and tools, and claude" in cli("fork", session.id).stderr
    assert not cli("fork", session_with(store, turns(1)).id).stderr
