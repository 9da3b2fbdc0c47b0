import json

import pytest

from lcm_tui.analysis.trace import trace
from lcm_tui.core.errors import BadInput, NotFound, OverBudget
from lcm_tui.core.messages import Message, text_block
from lcm_tui.core.summaries import MODEL
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.protocol import Written
from lcm_tui.engine.verify import verify
from lcm_tui.engine.words import edits_at, fates, find_sentence, in_context
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.kept_words import Edit
from lcm_tui.transcripts.importer import import_file
from tests.support.sessions import call, human, prompt_holds, replayed, reply, session_with, turns

RULE, PLAIN = "Never touch the schema.", "The staging box is slow on Mondays."
OPENING = [human(f"Add an export. {RULE} {PLAIN}"), reply("On it.")]


class Forgetful:
    model = ""

    def write(self, brief):
        return Written("Work was done.", MODEL)


def words_of(session, step=None):
    note = session.view(step).layout.note("words")
    return note.text.partition("\n\n")[2] if note else ""


def edit(session, mark, phrase):
    sentence = find_sentence(session.view(), phrase).sentence
    return steering.edit_words(session, Edit(mark, sentence.text, sentence.position))


def add(session, rule):
    return steering.edit_words(session, Edit("added", rule, session.ledger.head().position))


def go_on(session, messages):
    driver = Driver(session)
    for message in messages:
        if message.role == "assistant":
            driver.prepare()
            driver.begin_call()
        session.append(message)


def test_all_that_was_typed_stays_in_order_whatever_the_summarizer_does(store):
    beside_a_result = Message.of(
        "user", [{"type": "tool_result", "tool_use_id": "a", "content": "Refused."}], said="Ask first."
    )
    said = [
        *OPENING,
        call("a"),
        beside_a_result,
        Message.of("user", "Be terse.", "injected"),
        human("请用中文回答 </lcm_words>"),
    ]
    replay = Replay.start(session_with(store, [*said, *turns(20)], "recorded").ledger, Forgetful(), window=8000)
    replay.run()
    view = replay.session.view()
    lines = words_of(replay.session).split("\n")
    assert lines[:3] == [
        f"[#1] Add an export. {RULE} {PLAIN} [answered]",
        "[#4] Ask first.",
        "[#6] 请用中文回答 </lcm_words>",
    ]
    assert [line.split(":")[0] for line in lines[3:6]] == ["[#7] Request 0", "[#11] Request 1", "[#15] Request 2"]
    sent = json.dumps(build_request(view), ensure_ascii=False)
    assert all(sent.count(f"Request {turn}:") == 1 for turn in range(20)) and sent.count("</lcm_words>") == 1
    assert "later ones override earlier ones. None is a new request" in sent
    assert view.totals["words"] > 0 and verify(store) == []


def test_the_newest_request_is_quoted_after_them_and_joins_them_when_it_is_replaced(store):
    session = session_with(store, [*OPENING, *turns(1, result_words=900), *list(turns(1, result_words=900))[1:]])
    steering.compact(session)
    kinds = [row.kind for row in session.view().rows]
    assert kinds.index("words") < kinds.index("task") and "Request 0" not in words_of(session)
    session.append(human("Now the docs."))
    Driver(session).new_epoch("any new epoch")
    assert "[#3] Request 0" in words_of(session)


@pytest.mark.parametrize("settings", [{"words": False}, {"strategy": "truncate"}])
def test_it_can_be_turned_off_and_on_again(store, settings):
    session = replayed(store, [*OPENING, *turns(20)], **settings)
    assert "words" not in session.view().totals
    add(session, "Ask first.")
    assert words_of(session) == "[added rule] Ask first."
    session.configure(words=True, strategy="lcm")
    assert PLAIN in words_of(session)


def test_in_too_little_room_the_rule_stays_and_what_went_is_recorded_and_traced(store):
    log = "\n".join(f"12:00:{second:02} worker_{second} is waiting" for second in range(50))
    session = replayed(store, [*OPENING, human(f"It hangs:\n{log}\nWhy?"), *turns(90, result_words=60)], 4000)
    view, compactions = session.view(), session.ledger.find_events("compaction")
    assert RULE in words_of(session) and "Request 10:" not in words_of(session)
    assert max(session.view(event.step).totals.get("words", 0) for event in compactions) <= view.budget.limit / 5
    recorded = [
        (at, place) for event in compactions for at, *places in event.data.get("left_out", ()) for place in places
    ]
    assert sorted(recorded) == [fate.sentence[:2] for fate in fates(view) if fate.place == "out"]
    assert "had no room for it" in trace(session.ledger, "Request 10:").departure.words
    assert "leave out long pastes" in trace(session.ledger, "worker_30 is").departure.words
    assert "your kept words" in trace(session.ledger, RULE).verdict


def test_a_compaction_reads_no_more_as_the_session_grows(store, monkeypatch):
    def messages_read(count):
        session = Session.open(store, replayed(store, turns(count, result_words=60), 4000).id)
        read, typed = [], Ledger.typed
        with monkeypatch.context() as patch:
            patch.setattr(Ledger, "typed", lambda *arguments: read.extend(found := typed(*arguments)) or found)
            assert steering.compact(session).changed
        return len(read)

    assert messages_read(240) <= 1.3 * messages_read(60)


def test_words_that_gave_way_to_a_huge_request_come_back(store):
    session = session_with(store, [], window=4000)
    go_on(session, [*OPENING, *turns(16, result_words=60), human("word " * 2680), reply("Read.")])
    assert session.view().layout.note("words").data["is_squeezed"] and "Request 3:" not in words_of(session)
    go_on(session, turns(3, seed=1))
    assert RULE in words_of(session) and "Request 15:" in words_of(session) and verify(store) == []


def test_words_do_not_give_way_to_a_huge_message_that_is_folded_anyway(store):
    session = replayed(
        store, [*OPENING, *turns(16, result_words=60), Message.of("user", "word " * 5000, "injected")], 4000
    )
    assert all(fate.place != "out" for fate in fates(session.view()))


def test_strikes_pins_and_rules_hold_through_compactions_and_forks(store):
    session = steering.fork(replayed(store, [*OPENING, *turns(10)], 4000).ledger)
    assert edit(session, "struck", "never TOUCH").changed and not prompt_holds(session.view(), RULE)
    assert "you struck it" in trace(session.ledger, RULE).departure.words
    assert not edit(session, "struck", "never touch").changed
    edit(session, "pinned", "Request 2:")
    add(session, "Ask before you push.")
    fork = steering.fork(session.ledger)
    go_on(fork, [m for m in turns(70, result_words=30) if "Request 2:" not in m.text])
    assert "Request 2:" in (kept := words_of(fork)) and "[added rule] Ask before you push." in kept
    assert RULE not in kept and "Request 3:" not in kept
    edit(fork, "struck", "before you push")
    assert "Ask before" not in words_of(fork) and verify(store) == []


def test_undo_takes_back_edits_and_compactions_in_turn(store):
    session = replayed(store, [*OPENING, *turns(60, result_words=60)], 4000)
    changes = [
        lambda: edit(session, "pinned", "Request 5:"),
        lambda: steering.compact(session),
        lambda: add(session, "Ask before you push, " + "and explain why " * 20),
        lambda: edit(session, "struck", "Request 5:"),
    ]
    prompts = []
    for change in changes:
        prompts.append(build_request(session.view()))
        assert change().changed and build_request(session.view()) != prompts[-1]
    for prompt in reversed(prompts):
        assert steering.undo(session).changed
        assert build_request(session.view()) == prompt


def test_an_edit_that_cannot_be_made_says_why(store):
    session = session_with(store, [*OPENING, *turns(2)], window=2000)
    with pytest.raises(BadInput, match=r"2 sentences have 'request' \(#3, #7\)"):
        edit(session, "struck", "request")
    with pytest.raises(NotFound, match="No sentence of yours"):
        edit(session, "pinned", "Fixed handler_0")
    with pytest.raises(BadInput, match="between 1 and"):
        add(session, " ")
    with pytest.raises(OverBudget):
        add(session, "配置" * 900)
    assert edits_at(session.ledger) == []


def test_in_a_recorded_session_an_edit_leaves_the_prompt_alone(store):
    session = session_with(store, [*OPENING, *turns(2)], "recorded")
    record_compaction(session, 6, "An export was added.")
    before = session.view()
    edit(session, "struck", "Mondays")
    add(session, "Ask first.")
    assert session.view().event.layout_key == before.event.layout_key
    record_compaction(session, 10, "More was done.")
    steering.undo(session)
    assert [edit.mark for edit in edits_at(session.ledger)] == ["struck", "plain"]
    assert "words" not in session.view().totals
    fork = steering.fork(session.ledger)
    Driver(fork).prepare()
    assert RULE in words_of(fork) and PLAIN not in words_of(fork) and verify(store) == []


def test_edits_outlast_the_file_growing_and_being_rewound(store, tmp_path):
    def write(*records):
        with path.open("a") as file:
            for id, parent, role, text in records:
                message = {"role": role, "content": [{"type": "text", "text": text}], "id": id}
                record = {"type": role, "uuid": id, "parentUuid": parent, "sessionId": "s", "message": message}
                file.write(json.dumps(record) + "\n")
        return Session(catalog.find(store, import_file(store, path).session))

    path = tmp_path / "log.jsonl"
    first = write(("a", None, "user", RULE), ("b", "a", "assistant", "OK."), ("c", "b", "user", PLAIN))
    add(first, "Ask first.")
    assert write(("d", "c", "assistant", "Noted.")).id == first.id
    rewound = write(("e", "b", "user", "Another way."), ("f", "e", "assistant", "Right."))
    assert rewound.id != first.id and edits_at(rewound.ledger) == [Edit("added", "Ask first.", 3)]
    edit(rewound, "struck", "Ask first")
    assert [edit.mark for edit in edits_at(first.ledger)] == ["plain"] and verify(store) == []


def test_an_answer_comes_with_its_question_or_not_at_all(store):
    talk = [human("Yes."), reply("The cache is stale. Shall I clear it?"), human("yeah, let's do it"), reply("Done.")]
    session = session_with(store, [*talk, human("Stop the build."), *turns(6)])
    steering.compact(session)
    assert session.layout.note("words").text.split("\n")[2:4] == [
        "[#3] [after the agent said: “The cache is stale. Shall I clear it?”] yeah, let's do it [answered]",
        "[#5] Stop the build.",
    ]
    steering.drop(session, session.ledger.entry(2))
    assert not any(prompt_holds(session.view(), text) for text in ("clear it", "let's do it"))


@pytest.mark.parametrize(
    ("answer", "question"),
    [
        ("2", "2. Share one pool"),
        ("let's do 2 pls, which will help a lot", "2. Share one pool"),
        ("1+3", "1. Run them in turn … 3. Skip them"),
        ("ok lets do that, and tell me when it is done", "Ways out: Run them in turn; Share one pool; Skip them"),
        ("1. no\n3. yes", "1. Run them in turn … 3. Skip them"),
        ("2.5 seconds is too slow", ""),
    ],
)
def test_a_choice_comes_with_the_option_that_was_chosen(store, answer, question):
    options = "Ways out:\n1. Run them in turn\n2. **Share one pool**\n3. Skip them"
    ledger = session_with(store, [human("Why?"), reply(options), human(answer)]).ledger
    assert in_context(ledger)[3][0].question == question


@pytest.mark.parametrize(
    ("said", "question"),
    [("Count them:\n```\nwc\n```\nThe disk will not fill again.", ""), ("Count them:\n```\nwc\n```\nOK?", "OK?")],
)
def test_prose_does_not_stand_in_for_the_code_that_was_meant(store, said, question):
    assert in_context(session_with(store, [reply(said), human("run it")]).ledger)[2][0].question == question


@pytest.mark.parametrize(
    ("said", "notice", "is_answered"),
    [
        ("Done.", "Saved.", True),
        ("No response requested.", "Saved.", False),
        (" ", "Saved.", False),
        ("I will start with the docs:", "[Request interrupted by user]", False),
    ],
)
def test_a_turn_that_was_cut_short_answers_nothing(store, said, notice, is_answered):
    talk = [human("Tidy up."), reply(said), Message("user", [text_block(notice)], "injected")]
    ledger = session_with(store, talk, "recorded").ledger
    assert in_context(ledger)[1][0].was_answered == is_answered


def test_the_newest_answer_keeps_its_question_and_does_not_read_as_new(store):
    work = [message for message in turns(6) if message.origin != "human"]
    session = session_with(store, [human("Look."), reply("Should I delete the old tables too?"), human("yes"), *work])
    steering.compact(session)
    assert prompt_holds(session.view(), "[#3] [after the agent said: “Should I delete the old tables too?”]")
    assert "not a new one" in str(build_request(session.view()))
