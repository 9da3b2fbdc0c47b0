import pytest

from lcm_tui.analysis.audit import audit, audit_all, lost_at
from lcm_tui.analysis.trace import trace
from lcm_tui.core.errors import Interrupted
from lcm_tui.core.messages import Message, Usage
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.summarize.protocol import Written
from lcm_tui.present.audit import audit_json, headline
from lcm_tui.store import catalog
from lcm_tui.text.kept_words import Edit
from lcm_tui.text.named_things import names_of, written_names
from lcm_tui.transcripts.importer import import_file
from tests.support.sessions import SHARED, call, human, needs_shared, replayed, reply, result, session_with, turns

PATHS = ["src/net/retry.py", "docs/setup.md", "web/app/index.tsx", "db/0007_users.sql", "Dockerfile"]
IDENTIFIERS = ["parse_header", "parse_header_line", "RetryPolicy", "MAX_BACKOFF", "onSocketClose"]
COMMANDS = ["pytest -x -k slow", "npm run build", "cargo test --release"]
URLS = ["https://example.com/api/v2", "https://example.org/guide.html"]
ERRORS = ["error: linker returned 1", "fatal: not a git repository"]
QUANTITIES = ["250 ms", "64 MiB", "30s"]
PLANTED = PATHS + IDENTIFIERS + COMMANDS + URLS + ERRORS + QUANTITIES


def planted_messages():
    yield human(f"Look at {', '.join(PATHS[:3])} and {URLS[0]}. Replies take {QUANTITIES[0]}.")
    for number, (command, output) in enumerate(zip(COMMANDS, [*ERRORS, f"{PATHS[3]}\n{PATHS[4]}"], strict=True)):
        yield call(f"c{number}", "bash", command=f"cd app && {command} 2>&1 | tail -5")
        yield result(f"c{number}", output)
    yield reply(f"See {' and '.join(IDENTIFIERS)} ({URLS[1]}). It takes {QUANTITIES[1]} for {QUANTITIES[2]}.")


def draft_with(session, text, last=None):
    draft = Draft(session.view(), "compaction")
    summary = draft.make_summary(draft.context[:last], Written(text, "model"))
    draft.put(summary)
    return draft, summary


def audited(store, messages, text, later=()):
    session = session_with(store, messages)
    draft, summary = draft_with(session, text)
    session.apply(draft)
    for message in later:
        session.append(message)
    return audit(session.view(), summary)


def texts(findings):
    return [finding.text for finding in findings]


@pytest.mark.parametrize("half", [0, 1])
def test_of_twenty_planted_names_exactly_the_omitted_are_dropped_and_the_invented_one_is_flagged(store, half):
    assert len(set(PLANTED)) == 20
    kept, omitted = PLANTED[half::2], PLANTED[1 - half :: 2]
    text = "\n".join(f"- `{name}`" for name in [*kept, "src/net/backoff.py"])
    report = audit_json(audited(store, planted_messages(), text))
    assert sorted(report["kept"]) == sorted(kept)
    assert sorted(report["dropped"]) == sorted(omitted)
    assert report["unsupported"] == ["src/net/backoff.py"]


def test_each_finding_can_be_highlighted_in_its_source(store):
    messages = list(planted_messages())
    findings = audited(store, messages, "Nothing.").dropped
    assert len(findings) == 20
    assert all(finding.text in messages[finding.position - 1].text for finding in findings)


def test_what_was_used_later_comes_first_then_what_was_said_and_errors_and_the_incidental_last(store):
    output = "seen_once seen_and_used\nKeyError: no such key"
    messages = [reply("I changed old_name and new_name."), call("a"), result("a", output)]
    later = [human("Go on."), call("b", "grep", pattern="seen_and_used"), result("b", "old_name"), reply("new_name")]
    report = audited(store, messages, "Work.", later)
    ranked = [(f.text, f.position, f.used_at, f.incidental) for f in report.dropped if f.text != "KeyError"]
    assert ranked == [
        ("new_name", 1, 7, False),
        ("seen_and_used", 3, 5, True),
        ("old_name", 1, None, False),
        ("KeyError: no such key", 3, None, False),
        ("seen_once", 3, None, True),
    ]


@pytest.mark.parametrize(
    "reminder", [[call("b"), result("b", "retry.py\nx = the_name_2")], [human("See the_name in retry.py.")]]
)
def test_a_name_that_the_agent_saw_again_first_was_not_used_later(store, reminder):
    later = [*reminder, reply("the_name in src/retry.py, and other_name")]
    report = audited(store, [reply("the_name, other_name, src/retry.py")], "Work.", later)
    assert texts(report.used_later) == ["other_name"]


def test_a_use_while_the_source_was_still_in_the_prompt_does_not_count(store):
    session = session_with(store, [reply("early_name and late_name"), human("Now the docs."), reply("early_name")])
    draft, summary = draft_with(session, "Work.", 1)
    session.apply(draft)
    session.append(reply("late_name, early_name"))
    found = [(f.text, f.used_at) for f in audit(session.view(), summary).dropped]
    assert found == [("late_name", 4), ("early_name", None)]


def test_a_namesake_in_another_folder_is_no_later_use(store):
    later = [reply("See lib/retry.py.")]
    report = audited(store, [reply("I changed src/net/retry.py.")], "Work.", later)
    assert (texts(report.dropped), report.used_later) == (["src/net/retry.py"], [])


def test_a_command_that_only_went_by_in_output_is_incidental(store):
    report = audited(store, [call("a"), result("a", "Try `npm run build` next.")], "Work.")
    assert [(f.text, f.kind, f.incidental) for f in report.dropped] == [("npm run build", "command", True)]


def test_a_text_at_the_end_of_a_late_row_is_held_by_that_row(store):
    prompt = Prompt(session_with(store, [human(f"Say word{n}") for n in range(10)]).view())
    assert [prompt.holder(f"word{n}").source.position for n in range(10)] == list(range(1, 11))


def test_the_name_that_was_missed_first_comes_first(store):
    report = audited(
        store, [reply("first_said"), reply("last_said")], "Work.", [reply("last_said"), reply("first_said")]
    )
    assert texts(report.used_later) == ["last_said", "first_said"]


def test_a_name_that_the_prompt_still_had_was_not_used_later(store):
    messages = [human("Fix quoted_name."), reply("And lost_name.")]
    report = audited(store, messages, "Work.", [reply("quoted_name"), reply("lost_name")])
    assert [(f.text, f.used_at, bool(f.held_by)) for f in report.dropped] == [
        ("lost_name", 4, False),
        ("quoted_name", None, True),
    ]


def test_only_its_own_span_supports_a_summary_of_ours(store):
    session = session_with(store, [reply("name_before"), reply("name_inside"), reply("name_after")])
    draft = Draft(session.view(), "compaction")
    draft.put(draft.make_summary(draft.context[:1], Written("name_before, name_inside", "model")))
    draft.put(draft.make_summary(draft.context[1:2], Written("name_before, name_inside, name_after", "model")))
    session.apply(draft)
    found = [texts(each.unsupported) for each in audit_all(session.view())]
    assert found == [["name_inside"], ["name_before", "name_after"]]
    assert [texts(audit(session.view(), summary).unsupported) for summary in session.view().summaries] == found


def test_the_names_of_tools_and_of_their_arguments_are_no_findings(store):
    messages = [call("a", "read_file", file_path="a.py", line_count=3), result("a", "pass")]
    assert texts(audited(store, messages, "Work.").dropped) == ["a.py"]


def test_a_path_is_one_finding_however_it_is_written(store):
    messages = [reply("/srv/app/src/main.go, src/main.go, main.go and ./src/main.go, but lib/main.go")]
    report = audited(store, messages, "Work.")
    assert texts(report.dropped) == ["/srv/app/src/main.go", "lib/main.go"]
    assert len(audit_json(report)["dropped"]) == 5
    assert texts(audited(store, messages, "Changed src/main.go.").dropped) == ["lib/main.go"]


@pytest.mark.parametrize(
    ("source", "summary", "unsupported"),
    [
        ("cwd is /srv/app; edit src/main.go", "/srv/app/src/main.go", []),
        ("edit src/net/main.go", "lib/net/main.go", ["lib/net/main.go"]),
        ("waits 30 seconds", "waits 30s", []),
        ("waits 30 seconds", "waits 45s", ["45s"]),
        ("load_config_file", "load_config", ["load_config"]),
        ("load_config_file", "load_conf…", []),
        ("nothing", "Use lcm_grep on sum_0123456789abcdef.", []),
    ],
)
def test_a_rewording_is_supported_and_an_invention_is_not(store, source, summary, unsupported):
    assert texts(audited(store, [reply(source)], summary).unsupported) == unsupported


def test_only_a_standing_instruction_that_the_prompt_lacks_is_possibly_lost(store):
    requests = ["Fix the parser. Never touch the lexer.", "Always run the tests.", "Don't add new dependencies.", "Go."]
    messages = [m for text in requests for m in (human(text), reply("OK."))]
    session = session_with(store, messages, "recorded")
    record_compaction(session, 8, "Fixed the parser and the lexer.\n- Constraint: no new dependencies", kept=[3])
    [report] = audit_all(session.view())
    lost, _, kept = report.instructions
    assert [(f.text, f.position, f.closest) for f in lost] == [
        ("Never touch the lexer.", 1, "Fixed the parser and the lexer.")
    ]
    assert [(f.position, f.held_by, f.closest) for f in kept] == [
        (3, "kept", ""),
        (5, "", "Constraint: no new dependencies"),
    ]
    assert headline(report) == "It possibly lost 1 instruction of yours."
    gone, held, reworded = (trace(session.ledger, finding.text) for finding in lost + kept)
    assert gone.verdict.startswith("Not in the prompt since") and held.in_prompt
    assert reworded.reworded == "Constraint: no new dependencies" and reworded.reworded in reworded.verdict


def test_a_loss_is_laid_at_the_one_compaction_at_which_it_happened(store):
    rules = ["Never touch the lexer.", "Always run the tests.", "Don't add dependencies."]
    session, steps = session_with(store, list(map(human, rules)), "recorded"), []
    for text, kept in [(rules[1], [3]), ("Work.", [3]), ("More work.", []), ("The end.", [])]:
        record_compaction(session, session.append(reply("OK.")).position, text, kept)
        steps.append(session.ledger.head().step)
    audits = audit_all(session.view())[::-1]
    assert [texts(each.instructions.lost) for each in audits] == [[rule] for rule in rules] + [[]]
    assert [texts(lost_at(session.ledger, step)) for step in steps] == [[rule] for rule in rules] + [[]]
    assert texts(audits[-1].instructions.lost_earlier) == rules


def test_what_a_hook_gives_back_after_the_compaction_is_not_lost(store):
    session = session_with(store, [human("Never touch the lexer."), reply("OK.")], "recorded")
    record_compaction(session, 2, "Work.")
    step = session.ledger.head().step
    assert lost_at(session.ledger, step)
    session.append(Message.of("user", "Earlier: Never touch the lexer.", "injected"))
    assert not lost_at(session.ledger, step) and not audit_all(session.view())[0].instructions.lost


def test_what_the_person_struck_is_no_loss(store):
    session = session_with(store, [human("Never touch the lexer."), reply("OK.")], "recorded")
    record_compaction(session, 2, "Work.")
    step = session.ledger.head().step
    steering.edit_words(session, Edit("struck", "Never touch the lexer.", 1))
    assert not lost_at(session.ledger, step) and not audit_all(session.view())[0].instructions.lost


def test_of_an_encrypted_summary_neither_the_audit_nor_the_trace_can_tell(store):
    session = session_with(store, [human("Never touch the lexer."), reply("See lexer_state.")], "recorded")
    record_compaction(session, 2, None)
    session.append(reply("lexer_state"))
    [report] = audit_all(session.view())
    assert not [value for key, value in audit_json(report).items() if value and key != "id"]
    life = trace(session.ledger, "Never touch the lexer.")
    assert "cannot tell" in headline(report) and life.verdict.startswith("Unknown") and not life.is_certain


@pytest.mark.parametrize("hidden", ["nothing", "prompt", "picture", "summary"])
def test_a_name_is_not_called_made_up_if_the_summarizer_saw_more_than_we_can(store, hidden):
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    session = session_with(store, [Message.of("user", [picture]) if hidden == "picture" else human("Hi.")], "recorded")
    if hidden == "summary":
        record_compaction(session, 1, None)
    session.append(reply("OK."), Usage(20_000) if hidden == "prompt" else None)
    footer = "If you need specific details from before compaction, read the full transcript at: /home/me/log.jsonl"
    record_compaction(session, 2, f"<work_done>Uses hidden_name.</work_done>\n\n{footer}")
    report = audit_all(session.view())[0]
    found = texts(report.unsupported), texts(report.unverified)
    assert found == ((["hidden_name"], []) if hidden == "nothing" else ([], ["hidden_name"]))


def test_auditing_all_at_once_gives_what_each_gives_alone(store):
    view = replayed(store, turns(60), window=4000).view()
    audits = audit_all(view)
    assert max(each.summary.depth for each in audits) > 0
    assert list(map(audit_json, audits)) == [audit_json(audit(view, each.summary)) for each in audits]


def test_code_that_mentions_errors_has_no_error_lines():
    code = "  error: string | null;\nraise ValueError('bad thing')\n  onError: (e) => {\nwidth: 100%s"
    assert set(names_of(code).values()) == {"identifier"}
    assert names_of("E   KeyError: no such key")["KeyError: no such key"] == "error"


def test_a_command_loses_its_plumbing_but_not_its_quoted_text():
    said, _ = written_names(call("a", "bash", command='ls; git commit -m "a && b > c" && make all >/dev/null'))
    assert list(said) == ['git commit -m "a && b > c"', "make all"]


def test_thinking_supports_a_name_but_is_not_audited(store):
    thought = {"type": "thinking", "thinking": "maybe first_idea or second_idea", "signature": "x"}
    report = audited(store, [Message.of("assistant", [thought, {"type": "text", "text": "Hm."}])], "first_idea")
    assert not report.unsupported and not report.dropped


def test_another_agents_summary_may_draw_on_the_messages_that_it_kept(store):
    session = session_with(store, [human("Start with first_step."), reply("Then second_step.")], "recorded")
    record_compaction(session, 1, "first_step, second_step, third_step")
    view = session.view()
    assert texts(audit(view, view.summaries[0]).unsupported) == ["third_step"]


def test_offline_summaries_keep_some_names_and_invent_none(store):
    audits = audit_all(replayed(store, turns(60)).view())
    assert any(each.retention.kept for each in audits) and not any(each.unsupported for each in audits)


def test_progress_only_rises_and_can_stop_the_work(store):
    session = session_with(store, turns(80, result_words=10))
    draft, summary = draft_with(session, "Work.", 250)

    def stop(done, total):
        raise Interrupted("Stopped.")

    with pytest.raises(Interrupted):
        audit(draft.preview(), summary, stop)
    reports = []
    report = audit(draft.preview(), summary, lambda *pair: reports.append(pair))
    assert len(reports) > 6 and reports == sorted(reports) and reports[-1][0] <= reports[-1][1]
    assert {f"handler_{turn}" for turn in range(62)} <= set(texts(report.dropped))


def test_a_huge_line_and_odd_characters_are_read(store):
    text = "error: x " * 30_000 + "\ud800\0 last_name"
    assert "last_name" in texts(audited(store, [human(text)], "\ud800").dropped)


@needs_shared
def test_real_summaries(store):
    ledger = catalog.find(store, import_file(store, SHARED / "transcripts/pi/v1-compact.jsonl").session)
    view = view_at(ledger)
    for summary in view.dag.walk(view.summaries):
        report = audit(view, summary)
        assert report.kept and not report.unsupported and len(report.instructions.lost) <= 1
        assert not any(trace(ledger, finding.text).in_prompt for finding in report.instructions.lost)
        for finding in report.used_later:
            assert not trace(ledger, finding.text, ledger.entry(finding.used_at).step - 1).in_prompt
    replay = Replay.start(ledger, window=32_000)
    replay.run()
    view = replay.session.view()
    assert not [finding for each in audit_all(view) for finding in each.unsupported]
