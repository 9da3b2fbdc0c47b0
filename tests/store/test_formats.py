"""What formats 2 and 3 stored opens whole. If one of these fails, write a migration; never renew a released fixture."""

import gzip
import json

import pytest

from lcm_tui.analysis.rerun.experiment import earlier_results
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog, corrections
from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import import_file, original_chunks
from tests.support.format3 import FOLDER, TRANSCRIPT, shown_prompts

FORMAT_2 = FOLDER.with_name("format2")


def unpacked(path, folder):
    (copy := folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    return copy


def released(folder, tmp_path):
    return Store(unpacked(folder / "store.db.gz", tmp_path))


def import_exports(store, folder, tmp_path):
    for path in folder.glob("*.jsonl.gz"):
        import_file(store, unpacked(path, tmp_path))


@pytest.mark.parametrize("folder", [FORMAT_2, FOLDER], ids=lambda folder: folder.name)
@pytest.mark.parametrize("into", ["its own store", "a new store"])
def test_the_store_and_its_exports_open_with_the_same_prompts(folder, store, tmp_path, into):
    own, expected = released(folder, tmp_path), json.loads((folder / "expected.json").read_text())
    target, sessions = own if into == "its own store" else store, len(catalog.sessions(own))
    import_exports(target, folder, tmp_path)
    assert {id: shown_prompts(catalog.find(target, id)) for id in expected} == expected
    assert len(catalog.sessions(target)) == sessions and verify(target) == []


def test_the_fixture_uses_what_format_2_added(tmp_path):
    store = released(FORMAT_2, tmp_path)
    ledgers = {info.session_kind: catalog.find(store, info.id) for info in catalog.sessions(store) if not info.is_part}
    assert b"".join(original_chunks(ledgers[SessionKind.RECORDED])) == (FORMAT_2 / TRANSCRIPT).read_bytes()
    assert "words" in view_at(ledgers[SessionKind.MANAGED]).totals and SessionKind.PROXIED in ledgers
    live = ledgers[SessionKind.LIVE]
    assert "Answer in French." in view_at(live).layout.note("words").text
    assert live.typed()[-1][1] == "use tabs." and "system" in {entry.role for entry in live.entries()}
    assert store.value("SELECT count(*) FROM messages WHERE text >= x'ff'") > 0


@pytest.mark.parametrize("source", ["the store", "its exports"])
def test_what_format_3_added_is_all_there(store, tmp_path, source):
    if source == "the store":
        store = released(FOLDER, tmp_path)
    else:
        import_exports(store, FOLDER, tmp_path)
    ledgers = [catalog.find(store, info.id) for info in catalog.sessions(store)]
    views = [view_at(ledger) for ledger in ledgers]
    assert [result.position for ledger in ledgers for result in earlier_results(ledger)] == [10]
    assert len(corrections.dismissed(store)) == 1
    assert any("working" in view.totals for view in views)
    assert store.value("SELECT count(*) FROM events WHERE kind = 'drop'") == 1
    leaves = [[leaf.text for leaf in view.dag.below(top)] for view in views for top in view.summaries]
    assert ["The port is 9000.", "Caching was ruled out."] in leaves
