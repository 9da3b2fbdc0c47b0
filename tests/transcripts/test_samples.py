import json

import pytest

from lcm_tui.analysis.audit import audit
from lcm_tui.analysis.trace import trace
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.replay import Replay
from lcm_tui.store import catalog
from lcm_tui.store.search import exact
from lcm_tui.transcripts.importer import import_file
from lcm_tui.transcripts.samples import DEMO_RULE, DEMO_WINDOW, demo_path, sample_paths
from tests.support.validity import assert_valid


def played(store, path, window=DEMO_WINDOW):
    report = import_file(store, path)
    assert not report.warnings
    replay = Replay.start(catalog.find(store, report.session), window=window)
    replay.run()
    return replay.session


def test_every_sample_is_labelled_and_plays(store):
    assert demo_path() in sample_paths() and len(sample_paths()) >= 2
    for path in sample_paths():
        session = played(store, path)
        assert "scripted" in catalog.info(session.ledger).title
        assert session.settings.system and session.settings.tools
        assert_valid(build_request(session.view(), for_call=True))


def test_the_demo_reaches_depth_two(store):
    session = played(store, demo_path())
    assert max(summary.depth for summary in session.view().summaries) >= 2


def test_the_demos_agent_loses_the_rule_at_its_second_compaction_and_then_breaks_it(store):
    ledger = catalog.find(store, import_file(store, demo_path()).session)
    found = trace(ledger, DEMO_RULE)
    left, returned = [moment for moment in found.moments if moment.kind in ("left", "returned")][:2]
    breach = ledger.entry(exact(ledger, "provider_event_id TEXT NOT NULL UNIQUE")[0])
    assert ledger.steps_of_kind("compaction")[1] == left.step < breach.step < returned.step
    assert "lcm_grep" in returned.words and found.source.id in ledger.message(returned.item).text
    [lost] = audit(view_at(ledger, left.step), left.item).instructions.lost
    assert DEMO_RULE in lost.text


@pytest.mark.parametrize("window", [DEMO_WINDOW - 400, DEMO_WINDOW, DEMO_WINDOW + 400])
def test_under_lcm_the_demos_rule_never_leaves(store, window):
    session = played(store, demo_path(), window)
    assert trace(session.ledger, DEMO_RULE).departure is None
    assert DEMO_RULE in session.layout.note("words").text


def test_a_compaction_block_without_content_changes_nothing(store, tmp_path):
    def compacting(summary, *more):
        return {"role": "assistant", "content": [{"type": "compaction", "content": summary}, *more]}

    said = [{"role": "user", "content": "Go."}, compacting(None, {"type": "text", "text": "Gone."})]
    (tmp_path / "a.json").write_text(json.dumps([*said, {"role": "user", "content": "On."}, compacting("It went.")]))
    view = view_at(catalog.find(store, import_file(store, tmp_path / "a.json").session))
    assert [(summary.last, summary.text) for summary in view.context] == [(3, "It went.")]
    assert view.ledger.message(view.ledger.entry(2)).content == [{"type": "text", "text": "Gone."}]
