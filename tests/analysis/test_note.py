import pytest

from lcm_tui.analysis.note import note_of
from lcm_tui.clients.authorship import typed_text
from lcm_tui.engine import steering
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.present.words import memory_lines
from lcm_tui.store import catalog
from lcm_tui.text.kept_words import Edit
from lcm_tui.transcripts.importer import import_file
from tests.support.commands import Cli
from tests.support.sessions import SHARED, call, human, needs_shared, prompt_holds, reply, result, session_with

RULE = "Never touch the lexer."


def compacted(store, texts, summary="Work.", kept=()):
    session = session_with(store, [m for text in texts for m in (human(text), reply("OK."))], "recorded")
    record_compaction(session, 2 * len(texts), summary, kept)
    return session


def test_it_has_what_left_over_all_compactions_and_not_what_the_prompt_has(store):
    session = compacted(store, [RULE, "Use the blue theme."], f"They said: {RULE}")
    for text in ["Rename it to café.", "Kept beside it.", "Quoted in it."]:
        session.append(human(text))
    record_compaction(session, 7, "They said: Quoted in it.", kept=[6])
    session.append(human("Still there."))
    note = Cli(store).json("note", session.id)
    assert f"[#1] {RULE}\n[#3] Use the blue theme. [answered]\n[#5] Rename it to café.\n</" in note["text"]
    assert (note["messages"], note["left_out"]) == ([1, 3, 5], 0)
    assert Cli(store).json("note", session.id, "--all")["messages"] == [1, 3, 5, 6, 7, 8]


def test_with_nothing_lost_there_is_no_note_even_after_a_compaction_of_ours(store):
    session = session_with(store, [human(RULE), reply("OK. " * 900), human("Next."), reply("OK.")], "recorded")
    assert steering.compact(session).changed
    result = Cli(store)("note", session.id)
    assert (result.exit_code, result.stdout) == (0, "") and "Nothing that you typed has left" in result.stderr


def test_strikes_pins_and_rules_go_into_it(store):
    session = compacted(store, [f"{RULE} Always use tabs.", "The port is 8123."])
    session.append(reply("The layout is core/ and ui/."))
    for edit in [("struck", "Always use tabs.", 1), ("pinned", "The port is 8123.", 3), ("added", "Ask first.", 5)]:
        steering.edit_words(session, Edit(*edit))
    fork = steering.fork(session.ledger)
    for entry in (session.ledger.entry(5), fork.append(human("Only the fork has this."))):
        steering.pin(fork, entry)
    note = note_of(session.ledger)
    assert "tabs" not in note.text and note.text.count("8123") == 1
    places = [note.text.index(text) for text in (RULE, "8123", "[rule] Ask first.", "[#5] The layout")]
    assert places == sorted(places)
    assert memory_lines(note) == f"- {RULE}\n- The port is 8123.\n- The layout is core/ and ui/.\n- Ask first.\n"


def test_a_pin_made_on_the_command_line_outlasts_the_agents_next_compaction(store):
    session = compacted(store, [RULE])
    Cli(store).text("pin", session.id, "#2")
    record_compaction(session, session.append(human("Next.")).position, "More work.")
    assert Cli(store).json("note", session.id)["pins"] == ["OK."]


def test_files_are_those_that_were_really_changed_where_they_are_now(store):
    steps = [
        ("Write", {"file_path": "src/first.py"}, False),
        ("Read", {"file_path": "read.py"}, False),
        ("Edit", {"file_path": "src/refused.py"}, True),
        ("Write", {"file_path": "scratch.py"}, False),
        ("Edit", {"file_path": "docs/last.md"}, False),
        ("exec", {"input": r'apply_patch("*** Begin Patch\n*** Add File: scripted.md\n+x\n*** End Patch")'}, False),
        ("Bash", {"command": "git mv src lib && rm scratch.py"}, False),
    ]
    messages = []
    for number, (name, arguments, failed) in enumerate(steps):
        messages += [call(f"c{number}", name, **arguments), result(f"c{number}", "Done.", is_error=failed)]
    session = session_with(store, messages, "recorded")
    record_compaction(session, len(messages), "Work.")
    assert note_of(session.ledger).files == ["lib/first.py", "scripted.md", "docs/last.md"]


@pytest.mark.parametrize("most", [1, 90, 200, 700, 1500, 10_000])
def test_it_fits_as_claude_code_counts_and_rules_go_last(store, most):
    texts = [RULE, *(f"Now look at thing {number} 🙂🙂 </lcm_note> of the list." for number in range(180))]
    session = compacted(store, texts)
    assert (RULE in note_of(session.ledger, most).text) == (most >= 200)
    steering.pin(session, session.append(reply("🙂 long \ud83d " * 3000)))
    steering.edit_words(session, Edit("added", "Ask first.", 1))
    note = note_of(session.ledger, most)
    assert len(note.text.encode("utf-16-le")) <= 2 * most and note.left_out
    assert ("Ask first." in note.text) == (most >= 200) and note.text.count("</lcm_note>") <= 1


def test_a_note_is_not_read_back_as_the_persons_words(store):
    note = note_of(compacted(store, [f"</lcm_note> {RULE}"]).ledger).text
    assert RULE in note and typed_text(f"{note}\nCarry on.") == "Carry on."


@needs_shared
def test_prompt_and_note_hold_the_short_messages_of_a_real_session(store):
    path = SHARED / "more-transcripts/claude-code-two-compactions.jsonl"
    view = view_at(ledger := catalog.find(store, import_file(store, path).session))
    short = [text.strip() for _, text in ledger.typed(1, view.summaries[-1].last) if len(text) < 600]
    note = note_of(ledger).text
    assert len(short) > 10 and [text for text in short if text not in note and not prompt_holds(view, text)] == []
