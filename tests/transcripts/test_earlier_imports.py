"""Files that release 1 imported. tests/fixtures/imported1 holds them, and the store that it made of them."""

import gzip
import shutil
from pathlib import Path

import pytest

from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog, originals
from lcm_tui.store.database import Store
from lcm_tui.store.forget import forget
from lcm_tui.transcripts import native
from tests.support.transcripts import children, followed, imported, lines, prompt, said, typed

FOLDER = Path(__file__).parents[1] / "fixtures" / "imported1"
MORE = {
    "claude.jsonl": {"type": "user", "uuid": "more", "message": {"role": "user", "content": "More."}},
    "codex.jsonl": {"type": "response_item", "payload": {"type": "message", "role": "user", "content": "More."}},
    "pi.jsonl": {"type": "message", "message": {"role": "user", "content": "More."}},
    "plain.jsonl": {"role": "user", "content": "More."},
}


@pytest.fixture
def store(tmp_path):
    (tmp_path / "old.db").write_bytes(gzip.decompress((FOLDER / "store.db.gz").read_bytes()))
    return Store(tmp_path / "old.db")


def old_import(store, name):
    return catalog.find(store, originals.paths(store)[Path(name)])


@pytest.mark.parametrize("grown", [False, True])
@pytest.mark.parametrize("name", ["claude.jsonl", "codex.jsonl", "pi.jsonl"])
def test_importing_again_gives_the_corrected_reading_beside_the_old(store, tmp_path, name, grown):
    old, data = old_import(store, name), (FOLDER / name).read_bytes() + lines([MORE[name]] * grown)
    before = list(native.export_lines(old))
    report, ledger = imported(store, tmp_path / name, data)
    _, fresh = imported(Store(tmp_path / "fresh.db"), tmp_path / name)
    assert (said(ledger), prompt(ledger), typed(ledger)) == (said(fresh), prompt(fresh), typed(fresh))
    assert "lcm_summary" in str(prompt(old)) and "lcm_" not in str(prompt(ledger))
    assert len(children(ledger)) == len(children(fresh)) and catalog.info(ledger).parent is None
    assert [f"as session {old.id}, which stays" in warning for warning in report.warnings] == [True]
    assert list(native.export_lines(old)) == before
    again = imported(store, tmp_path / name)[0]
    assert (again.session, again.warnings, verify(store)) == (ledger.id, [], [])


def test_a_file_that_is_read_as_before_keeps_its_session(store, tmp_path):
    old, path = old_import(store, "plain.jsonl"), Path(shutil.copy(FOLDER / "plain.jsonl", tmp_path))
    report = imported(store, path)[0]
    assert (report.session, report.warnings) == (old.id, [])
    assert followed(store, path, [MORE["plain.jsonl"]]).id == old.id
    assert (typed(old)[-1], verify(store)) == ("More.", [])


def test_forgetting_with_what_is_derived_takes_both_readings(store, tmp_path):
    old, path = old_import(store, "codex.jsonl"), Path(shutil.copy(FOLDER / "codex.jsonl", tmp_path))
    originals.register(old, path, store.value("SELECT fingerprint FROM imports WHERE session = ?", [old.key]), 1)
    _, ledger = imported(store, path)
    assert {info.id for info in forget(store, [ledger], with_derived=True).sessions} == {old.id, ledger.id}
