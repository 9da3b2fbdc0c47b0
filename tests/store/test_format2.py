"""What format 2 stored opens whole. If one of these fails, write a migration; never regenerate a released fixture."""

import gzip
import json

import pytest

from lcm_tui.core.session_kind import SessionKind
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import import_file, original_chunks
from tests.support.format2 import FOLDER, TRANSCRIPT, shown_prompts

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def unpacked(path, folder):
    (copy := folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    return copy


@pytest.fixture
def released(tmp_path):
    return Store(unpacked(FOLDER / "store.db.gz", tmp_path))


@pytest.mark.parametrize("into", ["its own store", "a new store"])
def test_the_store_and_its_exports_open_with_the_same_prompts(released, store, tmp_path, into):
    target, sessions = released if into == "its own store" else store, len(catalog.sessions(released))
    for path in FOLDER.glob("*.jsonl.gz"):
        import_file(target, unpacked(path, tmp_path))
    assert {id: shown_prompts(catalog.find(target, id)) for id in EXPECTED} == EXPECTED
    assert len(catalog.sessions(target)) == sessions and verify(target) == []


def test_the_fixture_uses_what_format_2_added(released):
    ledgers = {info.truth: catalog.find(released, info.id) for info in catalog.sessions(released) if not info.is_part}
    assert b"".join(original_chunks(ledgers[SessionKind.RECORDED])) == (FOLDER / TRANSCRIPT).read_bytes()
    assert "words" in view_at(ledgers[SessionKind.MANAGED]).totals and SessionKind.PROXIED in ledgers
    live = ledgers[SessionKind.LIVE]
    assert "Answer in French." in view_at(live).layout.note("words").text
    assert live.typed()[-1][1] == "use tabs." and "system" in {entry.role for entry in live.entries()}
    assert released.value("SELECT count(*) FROM messages WHERE text >= x'ff'") > 0
