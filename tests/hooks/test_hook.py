import json
import time

import pytest

from lcm_tui.hooks import faults
from lcm_tui.store import catalog
from tests.support.commands import Cli
from tests.support.hooks import PATIENT, claude_log, command, event, kill_trial, note_from

RULE = "Never touch the lexer."


@pytest.fixture
def log(tmp_path):
    return claude_log(tmp_path / "my log.jsonl", [RULE, "Now the parser."])


def test_claude_code_gets_all_its_words_although_its_log_has_no_summary_yet(store, log):
    faults.record(store.path, faults.Fault(time.time(), str(log), "An earlier one."))
    note = note_from(command(store.path, before=PATIENT), event(log))
    assert f"[#1] {RULE}\n[#5] Now the parser." in note and "file_4.py\nfile_0.py" in note
    assert not faults.recent(store.path)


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


def test_it_imports_nothing_that_it_does_not_need(store, log):
    others = "cli.commands.losses", "cli.render", "cli.config", "engine.driver", "engine.search", "text.outlines"
    unimportable = f"import sys; sys.modules.update(dict.fromkeys('lcm_tui.' + name for name in {others}))"
    assert RULE in note_from(command(store.path, before=f"{unimportable}\n{PATIENT}"), event(log))


def test_a_sub_agent_does_not_get_its_parents_words(store, log):
    assert note_from(command(store.path, before=PATIENT), event(log, agent_id="a1")) == ""
    assert not faults.recent(store.path) and not catalog.sessions(store)


@pytest.mark.parametrize("cause", ["not JSON", "no file", "not an lcm-tui store", "ZeroDivisionError"])
def test_a_fault_adds_nothing_and_leaves_a_record(tmp_path, log, cause):
    db, before = tmp_path / "lcm.db", PATIENT
    if cause == "no file":
        log.unlink()
    elif cause == "not an lcm-tui store":
        db.write_text("Something else. " * 100)
    elif cause == "ZeroDivisionError":
        before += "; from lcm_tui.analysis import note; note.choose = lambda *_: 1 / 0"
    assert note_from(command(db, before=before), "{" if cause == "not JSON" else event(log)) == ""
    [fault] = faults.untold(db)
    assert cause in fault.text and not faults.untold(db) and len(faults.recent(db)) == 1


def test_it_does_not_wait_for_a_store_that_is_held_and_has_a_large_log_stored_afterwards(store, log):
    cli = Cli(store)
    ledger = catalog.find(store, cli.json("import", log)["session"])
    claude_log(log, ["One more."])
    hasty = PATIENT.replace("100", "2") + "; from lcm_tui.hooks import compaction; compaction._LARGE_LOG = 1"
    with store.transaction():
        assert note_from(command(store.path, before=hasty), event(log)) == ""
    deadline = time.monotonic() + 60
    while len(ledger.entries()) < 12:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert "gave up" in cli("note", ledger.id).stderr


@pytest.mark.parametrize("seed", [0, 1])
def test_killed_it_leaves_the_store_whole_and_a_record(tmp_path, seed):
    kill_trial(tmp_path, seed)
