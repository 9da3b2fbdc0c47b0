import pytest

from lcm_tui.analysis.findings.cache_misses import change_between
from lcm_tui.analysis.findings.review import review
from lcm_tui.analysis.report.facts import facts_of_file, facts_of_ledger
from lcm_tui.core.messages import Usage
from lcm_tui.core.requests import Exact
from lcm_tui.engine import steering
from lcm_tui.present.document import plain
from lcm_tui.present.findings import headlines
from tests.support.costs import READ, WRITE, Work, source, troubled
from tests.support.sessions import SHARED, human, needs_shared, session_with, turns
from tests.support.transcripts import SAMPLES, encoded, imported, text

RULE = "Never edit the generated client by hand."


@pytest.fixture
def found(store, tmp_path):
    """The findings of a log, which are the same from its file and from the store."""

    def find(work, kind=None):
        path = work.save(tmp_path / "log.jsonl")
        findings = review(imported(store, path)[1]).findings
        assert [each.finding for each in facts_of_file(path).findings] == findings
        return [finding for finding in findings if kind in (None, finding.kind)]

    return find


def begun(**options):
    work = Work(**options)
    work.chat(2)
    return work


def test_a_clean_session_has_no_findings(found):
    work = begun()
    work.tool("Read", source("cart", 40), file_path="cart.py")
    work.chat(20)
    assert found(work) == []


def test_each_finding_leads_to_its_step_and_its_evidence(found, store, tmp_path):
    findings = found(troubled())
    ledger = imported(store, tmp_path / "log.jsonl")[1]
    kinds = {finding.kind: ledger.event(finding.step).kind for finding in findings}
    assert kinds == {
        "cache_miss": "call", "reread": "message", "lost_words": "compaction",
        "dead_weight": "message",
    }  # fmt: skip
    assert [finding.harm for finding in findings] == sorted((finding.harm for finding in findings), reverse=True)
    for finding in findings:
        assert finding.remedy and finding.evidence
        if finding.kind.endswith("_words"):
            assert finding.subject in ledger.message(ledger.entry(finding.position)).text


def test_a_miss_costs_what_a_hit_would_have_saved(found):
    work = begun()
    cached = work.cached
    work.time += 400
    work.turn(miss=True)
    [miss] = found(work)
    assert (miss.cause, miss.tokens, miss.cost) == ("idle", cached, pytest.approx(cached * (WRITE - READ)))
    assert miss.text == "A call paid again for 20k tokens after a pause of 7 min, longer than the cache's 5 minutes."


@pytest.mark.parametrize(
    ("pause", "for_an_hour", "cause"),
    [(200, False, "new_turn"), (400, False, "idle"), (400, True, "new_turn"), (4000, True, "idle")],
)
def test_a_pause_is_blamed_only_if_it_outlasts_the_cache(found, pause, for_an_hour, cause):
    work = begun(for_an_hour=for_an_hour)
    work.time += pause
    work.turn(miss=True)
    assert [miss.cause for miss in found(work)] == [cause]


@pytest.mark.parametrize(("pause", "cause"), [(1200, "new_turn"), (2400, "idle")])
def test_openais_cache_lasts_half_an_hour(found, pause, cause):
    work = begun(model="gpt-5.6-sol")
    work.time += pause
    work.turn(miss=True)
    assert [miss.cause for miss in found(work)] == [cause]


def switch_model(work):
    work.model = "claude-opus-4-5"


def load_tools(work):
    work.tool("ToolSearch", [{"type": "tool_reference", "tool_name": "Deploy"}], query="deploy")


def clear_results(work):
    work.tool("Read", source("cart", 20), file_path="cart.py")
    cleared = work[-1]["message"]["content"][0]["tool_use_id"]
    work.add("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": [cleared]})


def shrink(work):
    work.size -= 1000


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (switch_model, "model"),
        (load_tools, "tools"),
        (clear_results, "clearing"),
        (Work.compact, "compaction"),
        (shrink, "edit"),
    ],
)
def test_a_miss_names_its_cause(found, change, cause):
    work = begun()
    change(work)
    work.turn(miss=True)
    assert [miss.cause for miss in found(work, "cache_miss")] == [cause]


def test_a_server_without_a_cache_has_no_misses(store):
    session = session_with(store, [human("Go.")])
    for message in turns(3):
        if message.role == "assistant":
            session.record("call", model="local")
        session.append(message, Usage(50_000, 500) if message.role == "assistant" else None)
    assert review(session.ledger).findings == []


def test_exact_requests_show_what_changed():
    def request(*messages, system="Be brief.", billing="1", tools=()):
        blocks = [text(f"x-anthropic-billing-header: {billing}"), text(system)]
        history = [{"role": "user", "content": content} for content in messages]
        return Exact("anthropic-messages", {"system": blocks, "tools": list(tools), "messages": history})

    before = request("a", [text("b") | {"cache_control": {"type": "ephemeral"}}], "c")
    assert change_between(before, request("a", "b", "c", "d", billing="2")) is None
    assert change_between(before, request("a", "B", "c")) == ("edit", 2)
    assert change_between(before, request("a", "b", "c", system="Be long.")) == ("system", 0)
    assert change_between(before, request("a", "b", "c", tools=[{"name": "t"}])) == ("tools", 0)


def reading_twice(again, between=lambda work: work.compact(), **arguments):
    work = begun()
    work.tool("Read", source("cart"), file_path="/srv/shop/cart.py")
    between(work)
    work.tool("Bash" if arguments else "Read", again, **arguments or {"file_path": "/srv/shop/cart.py"})
    work.chat(2)
    return work


def test_a_reread_is_known_by_its_lines_whatever_the_call(found):
    numbered = "\n".join(f"{number:6}\t{line}" for number, line in enumerate(source("cart").split("\n")[:200], 1))
    [again] = found(reading_twice(numbered, command="nl -ba cart.py | sed -n '1,200p'"), "reread")
    assert again.subject == "cart.py" and again.tokens > 3000 and again.cost > 0


def test_a_changed_file_is_no_reread(found):
    assert found(reading_twice(source("cart") + "\nDISCOUNT = 0.5"), "reread") == []


def test_reading_back_an_edit_is_no_reread(found):
    def edit(work):
        work.compact()
        work.tool("Edit", "Done.", file_path="/srv/shop/cart.py", old_string="x", new_string="DISCOUNT = 0.5")

    assert found(reading_twice(source("cart") + "\nDISCOUNT = 0.5", edit), "reread") == []


def test_reading_twice_without_a_compaction_is_no_reread(found):
    assert found(reading_twice(source("cart"), lambda work: None), "reread") == []


def test_dead_weight_costs_one_write_and_a_read_for_every_later_call(found):
    work = begun()
    work.tool("Bash", source("log", 900), command="make")
    work.chat(12)
    work.compact()
    work.chat(12)
    [weight] = found(work, "dead_weight")
    assert weight.text.startswith("The output of `make` took") and weight.text.endswith("in each of 12 calls.")
    assert weight.cost == pytest.approx(weight.tokens * (WRITE + 11 * READ))


def test_a_headline_of_two_dead_weights_names_both(found):
    work = begun()
    work.tool("Bash", source("log", 900), command="make")
    work.tool("Bash", source("tree", 900), command="find")
    work.chat(12)
    [headline] = headlines(found(work, "dead_weight"))
    assert "`make` took" in plain(headline.sentence) and "`find` took" in plain(headline.sentence)


def test_a_file_that_is_being_worked_on_is_no_dead_weight(found):
    work = begun()
    work.tool("Read", source("cart", 900), file_path="cart.py")
    work.chat(12)
    work.tool("Edit", "Done.", file_path="/srv/shop/cart.py", old_string="a", new_string="b")
    assert found(work) == []


def test_an_instruction_is_lost_once_at_the_compaction_that_drops_it(found):
    work = Work()
    work.turn(f"Fix the cart. {RULE}")
    for summary in ("Do not edit the generated client.", "The cart is fixed.", "Tax is next."):
        work.compact(summary)
        work.chat(1)
    [lost] = found(work)
    assert (lost.kind, lost.subject, lost.position, lost.step) == ("lost_words", RULE, 1, 9)


@pytest.mark.parametrize(
    ("typed", "summary", "edited", "count"),
    [
        ("Make sure the totals add up.", "Tax is next.", "cart.py", 0),
        ("Don't touch the migrations.", "Tax is next.", "cart.py", 0),
        ("Don't touch the migrations.", "Tax is next.", "db/migrations/7.sql", 1),
        ("Never mind the tests for now.", "Tax is next.", "cart.py", 0),
        (RULE, "The client is generated. No hand work. Edit its source.", "cart.py", 0),
    ],
)
def test_a_lost_rule_is_shown_only_if_it_was_for_good_or_was_then_broken(found, typed, summary, edited, count):
    work = Work()
    work.turn(typed)
    work.compact(summary)
    work.tool("Edit", "Done.", file_path=f"/srv/shop/{edited}", old_string="a", new_string="b")
    assert len(found(work, "lost_words")) == count


REPLY = 'gh api repos/a/b/pulls/9/comments/{}/replies -X POST -f body="{}"'.format


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [
        ([REPLY(1, "Fixed."), REPLY(2, "Done.")], [REPLY(1, "Addressed in 3f2."), REPLY(2, "It is gone.")], 1),
        ([REPLY(1, "Fixed in 3f2.")], [REPLY(1, "Fixed in 3f2.")], 1),
        (['gh issue create --title "Slow cart" --body a'], ['gh issue create --title "Slow cart" --body b'], 1),
        ([REPLY(1, "Fixed.")], [REPLY(2, "Fixed.")], 0),
        ([REPLY(1, "Fixed.")], [REPLY(1, "On second thought, tax rounding needs another look by finance people.")], 0),
        (["git push", 'gh pr comment 9 --body "/retest"'], ["git push", 'gh pr comment 9 --body "/retest"'], 0),
    ],
)
def test_what_is_posted_again_after_a_compaction_is_done_twice(found, before, after, count):
    work = begun()
    for command in [*before, None, *after]:
        work.tool("Bash", "{}", command=command) if command else work.compact()
    assert len(found(work, "done_twice")) == count


def test_an_instruction_that_came_back_with_the_summary_is_not_lost(found):
    work = Work()
    work.turn(RULE)
    work.compact()
    work.user(f'<lcm_note by="lcm-tui">[#1] {RULE}</lcm_note>', isMeta=True)
    work.chat(1)
    assert found(work) == []


def test_an_undone_compaction_loses_nothing(store):
    session = session_with(store, [human(f"Fix it. {RULE}"), *turns(9)], strategy="truncate", window=8000)
    steering.compact(session)
    assert RULE in [finding.subject for finding in review(session.ledger).findings]
    steering.undo(session)
    assert review(session.ledger).findings == []


def test_like_findings_make_one_headline(found):
    work = begun()
    for _ in range(3):
        work.time += 600
        work.turn(miss=True)
    [headline] = headlines(found(work))
    assert plain(headline.sentence) == "3 calls paid again for 60.1k tokens after pauses in which the cache expired."
    assert headline.price == "$0.21"


def assert_same_from_file_and_store(store, path):
    ledger = imported(store, path)[1]
    from_file, stored = facts_of_file(path), facts_of_ledger(ledger)
    assert [each.finding for each in from_file.findings] == [each.finding for each in stored.findings]
    assert from_file.glance.cost == pytest.approx(stored.glance.cost)
    assert from_file.glance[-3:] == stored.glance[-3:]
    assert from_file.sums.curve == stored.sums.curve
    assert from_file.sums.savings == pytest.approx(stored.sums.savings)
    assert {item.source: item[2:] for item in from_file.sums.bill} == {
        item.source: pytest.approx(item[2:]) for item in stored.sums.bill
    }
    one, other = from_file.details(), stored.details()
    assert [call.step for call in one.calls if call.number] == [call.step for call in other.calls if call.number]
    assert [[step for step, _ in each] for each in one.timeline] == [
        [step for step, _ in each] for each in other.timeline
    ]
    inputs = [call.input_cost for call in one.calls]
    assert sum(item.cost or 0 for item in from_file.sums.bill) == pytest.approx(sum(inputs))


@pytest.mark.parametrize("format", SAMPLES)
def test_every_format_is_counted_as_it_would_be_stored(store, tmp_path, format):
    (path := tmp_path / "log").write_bytes(encoded(SAMPLES[format]()))
    assert_same_from_file_and_store(store, path)


@needs_shared
@pytest.mark.parametrize(
    "path",
    sorted(
        [
            *SHARED.glob("transcripts/*/*.jsonl"),
            *SHARED.glob("more-transcripts/*compact.json*"),
            *SHARED.glob("cases/*/*.jsonl"),
        ]
    ),
    ids=lambda path: f"{path.parent.name}/{path.name[:30]}",
)
def test_public_files_are_counted_as_they_would_be_stored(store, path):
    assert_same_from_file_and_store(store, path)
