"""What format 1 stored opens whole. If one of these fails, write a migration; never regenerate a released fixture."""

import json
import shutil

import pytest

from lcm_tui.engine.driver import Driver
from lcm_tui.engine.search import finding
from lcm_tui.engine.session import Session
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog, files
from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import import_file, original_chunks
from tests.support.format1 import FILE_CONTENT, FOLDER, TRANSCRIPT, prompt_hashes
from tests.support.sessions import human
from tests.support.validity import assert_valid


@pytest.mark.parametrize("source", ["store.db", "export.jsonl"])
def test_format_1_opens_whole_and_carries_on(tmp_path, source):
    expected = json.loads((FOLDER / "expected.json").read_text())
    if source == "store.db":
        store = Store(shutil.copy(FOLDER / source, tmp_path))
        assert b"".join(original_chunks(catalog.find(store, expected["imported"]))) == TRANSCRIPT
    else:
        import_file(store := Store(tmp_path / "new.db"), FOLDER / source)
    session = Session.open(store, expected["session"])
    assert prompt_hashes(session) == expected["prompts"]
    assert finding.find(session.ledger, "touch", "words") == finding.find(session.ledger, "db/schema") == [1]
    assert files.read(store, files.versions(session.ledger)[0].sha256, 0, 100) == FILE_CONTENT
    assert [child.relation for child in catalog.children(session.ledger)] == ["subagent"]
    session.append(human("Carry on."))
    driver = Driver(session)
    driver.prepare()
    assert_valid(driver.begin_call().request)
    assert verify(store) == []


def test_the_fixture_uses_every_part_of_a_prompt(tmp_path):
    store = Store(shutil.copy(FOLDER / "store.db", tmp_path))
    session = Session.open(store, json.loads((FOLDER / "expected.json").read_text())["session"])
    views = [session.view(call.step) for call in session.ledger.calls()]
    kinds = {row.kind for view in views for row in view.rows}
    assert kinds >= {"system", "memory", "tools", "summary", "pin", "task", "names", "state", "message", "tool_result"}
    assert any(view.layout.as_text_from for view in views)
    assert any(stand_in.kind == "clip" for view in views for stand_in in view.layout.stand_ins.values())
    assert any(entry.stand_in for entry in session.ledger.entries())
