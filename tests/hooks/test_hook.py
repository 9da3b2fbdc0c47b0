import json
import subprocess
import time

import pytest

from lcm_tui.hooks import receipts
from lcm_tui.store import catalog
from tests.support.commands import PROGRAM, Cli
from tests.support.hooks import PATIENT, claude_log, command, event, kill_trial, note_from

RULE = "Never touch the lexer."


@pytest.fixture
def log(tmp_path):
    return claude_log(tmp_path / "my log.jsonl", [RULE, "Now the parser."])


def test_claude_code_gets_all_its_words_although_its_log_has_no_summary_yet(store, log):
    receipts.record(store.path, receipts.Receipt(time.time(), "claude-code", str(log), error="An earlier one."))
    others = "cli.program", "engine.driver", "engine.search", "text.outlines", "transcripts.native"
    unimportable = f"import sys; sys.modules.update(dict.fromkeys('lcm_tui.' + name for name in {others}))"
    note = note_from(command(store.path, before=f"{unimportable}\n{PATIENT}"), event(log))
    assert f"[#1] {RULE}\n[#5] Now the parser." in note and "file_4.py, file_0.py" in note
    newest, earlier = Cli(store).json("status")["clients"][0]["compactions"]
    assert (newest["chars"], newest["error"], earlier["error"]) == (len(note), None, "An earlier one.")
    assert catalog.find(store, newest["session"]) and not receipts.untold(store.path)


def test_codex_gets_only_what_its_compaction_did_not_keep(store, tmp_path):
    def said(text):
        return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}

    records = [("response_item", said(RULE)), ("response_item", said("Now the parser."))]
    records.append(("compacted", {"message": "Work.", "replacement_history": [said("Now the parser."), said("Work.")]}))
    (log := tmp_path / "rollout.jsonl").write_text(
        "".join(json.dumps({"type": t, "payload": p}) + "\n" for t, p in records)
    )
    note = note_from(command(store.path, "codex", PATIENT), event(log))
    assert RULE in note and "parser" not in note


def test_there_is_no_note_for_a_sub_agent_or_beside_the_plugin(store, log, monkeypatch):
    assert note_from(command(store.path, before=PATIENT), event(log, agent_id="a1")) == ""
    monkeypatch.setenv("LCM_PLUGIN_LOG", str(log))
    assert note_from(command(store.path, before=PATIENT), event(log)) == ""
    assert not receipts.recent(store.path) and not catalog.sessions(store)


@pytest.mark.parametrize("cause", ["not JSON", "no file", "not an lcm-tui store", "gave up"])
def test_a_fault_adds_nothing_and_leaves_a_record(tmp_path, log, cause):
    db, before = tmp_path / "lcm.db", PATIENT
    if cause == "no file":
        log.unlink()
    elif cause == "not an lcm-tui store":
        db.write_text("Something else. " * 100)
    elif cause == "gave up":
        before = PATIENT.replace("100", "0.2") + "; import json, time; json.loads = lambda _: time.sleep(60)"
    assert note_from(command(db, before=before), "{" if cause == "not JSON" else event(log)) == ""
    [fault] = receipts.untold(db)
    assert cause in fault.text and not receipts.untold(db) and len(receipts.recent(db)) == 1


def test_while_the_store_is_held_the_note_is_made_without_writing(store, log):
    cli = Cli(store)
    ledger = catalog.find(store, cli.json("import", log)["session"])
    cli.text("words", ledger.id, "--strike", "lexer")
    claude_log(log, ["One more."])
    hasty = f"{PATIENT}; from lcm_tui.hooks import preparing; preparing._PATIENCE = 0"
    with store.transaction():
        note = note_from(command(store.path, before=hasty), event(log))
    assert "One more." in note and "parser" in note and RULE not in note and len(ledger.entries()) == 8


def test_a_log_that_is_too_large_to_read_in_time_is_stored_afterwards(store, log):
    slow = "from lcm_tui.hooks import compaction, preparing; import time; preparing.read = lambda *_: time.sleep(60)"
    hasty = f"{PATIENT.replace('100', '1')}; {slow}; compaction._LARGE_LOG = 1"
    assert note_from(command(store.path, before=hasty), event(log)) == ""
    assert "stored in the background" in receipts.recent(store.path)[0].error
    deadline = time.monotonic() + 60
    while not catalog.sessions(store):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_killed_it_leaves_the_store_whole_and_a_receipt(tmp_path):
    kill_trial(tmp_path, 0)


@pytest.mark.parametrize(
    ("given", "line"),
    [
        ({"context_window": {"used_percentage": 62, "total_input_tokens": 124_300}}, "prompt 62% full (124k)"),
        ({"context_window": {"used_percentage": None}, "prompt_cache": {"expires_at": 1}}, "cache expired"),
        ({"prompt_cache": {"expires_at": 4e9}}, time.strftime("cache expires %H:%M", time.localtime(4e9))),
        ([], ""),
    ],
)
def test_the_status_line(given, line):
    assert subprocess.check_output([*PROGRAM, "status", "--line"], input=json.dumps(given), text=True) == f"{line}\n"
