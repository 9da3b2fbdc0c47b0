"""Released wording is frozen. If one of these fails, override the phrase in a newer version instead."""

from dataclasses import replace

import pytest
from msgspec import structs

from lcm_tui.core.layout import Note, Quote, StandIn
from lcm_tui.core.messages import Message, content_text
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.prompt.wording import WORDINGS
from tests.support.sessions import call, human, result, session_with

BY = 'by="context engine"'


@pytest.fixture(params=[1, 2])
def version(request):
    """The released versions, which word everything alike."""
    return request.param


@pytest.fixture
def wording(version):
    return WORDINGS[version]


def summary(text="Done.", files=()):
    return Summary("sum_1", 0, 3, 9, (), text, "model", 0, 0, files=files)


def test_only_the_new_version_says_that_quotations_may_be_outdated(wording):
    quotations = replace(summary("- #4 agent's reply: It has no index."), method="offline")
    assert "Said at the time." in WORDINGS[3].summary_text(quotations)
    assert "Said" not in wording.summary_text(quotations) + WORDINGS[3].summary_text(summary())


def test_summaries_and_notes(wording):
    head = f'<lcm_summary id="sum_1" messages="3-9" {BY}>'
    assert wording.summary_text(summary()) == f"{head}\nDone.\n</lcm_summary>"
    assert wording.summary_text(summary(files=("a", "b"))) == f"{head}\nDone.\nFiles: a b\n</lcm_summary>"
    assert "\nFiles: c d e f g h i j k l m n and 2 more\n" in wording.summary_text(
        summary(files=tuple("abcdefghijklmn"))
    )
    assert wording.note_text(Note.of("names", "a.py")) == f"<lcm_names {BY}>\na.py\n</lcm_names>"


@pytest.mark.parametrize(
    ("kind", "title"),
    [
        ("task", "the user's latest message up to this point"),
        ("pin", "a pinned message"),
        ("retrieved", "an earlier message that may be relevant"),
        ("kept", "an earlier message"),
    ],
)
def test_quotes(wording, kind, title):
    heading = f'<lcm_note id="msg_1" {BY}>Next is {title}, word for word.</lcm_note>'
    assert content_text(wording.quote_blocks(human("Hi."), "msg_1", kind)) == f"{heading}\nHi."


@pytest.mark.parametrize(
    ("message", "source", "text"),
    [
        (Message.of("assistant", "Hi."), "assistant", "Hi."),
        (Message.of("user", "Hi.", "injected"), "client", "Hi."),
        (call("c", path="é"), "assistant's tool call", 'read_file {"path": "é"}'),
        (result("c", "Hi."), "tool result", "Hi."),
        (result("c", "No.", is_error=True), "tool error", "No."),
    ],
)
def test_messages_as_text(wording, message, source, text):
    assert content_text(wording.as_text(message)) == f'<lcm_quote from="{source}">\n{text}\n</lcm_quote>'


def test_a_client_s_standing_text_has_no_wrapper(wording):
    rules = Message.of("user", "Use tabs.", "injected")
    assert wording.quote_blocks(rules, "msg_1", "standing") == rules.content


def text(said, cached=False):
    return {"type": "text", "text": said} | ({"cache_control": {"type": "ephemeral"}} if cached else {})


def use(id, name, arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def test_a_whole_request_with_every_repair(store, version):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    messages = [
        human("Go."),
        Message.of("assistant", [thought, use("a", "read", {})]),
        result("a", "Read."),
        Message.of("assistant", [thought, text(" "), use("b:1", "", "raw"), use("b_1", "ls", {}), use("", "rm", {})]),
        result("b:1", " "),
        result("b_1", "A long listing."),
        result("stray", "Lost \ud800."),
        Message.of("user", [{"type": "audio", "é": 1}]),
        Message.of("assistant", [use("c", "add", {"n": float("inf")})]),
        result("c", "Added."),
        Message.of("assistant", "Done."),
    ]
    view = session_with(store, messages, system="Be brief.").view()
    layout = replace(
        view.layout,
        version=version,
        position=3,
        as_text_from=2,
        quotes=(Quote(1, "task", 9),),
        notes=(Note.of("names", "a.py"), Note.of("memory", "Use tabs.")),
        stand_ins={4: StandIn("prune", (None, None, None, "gone", None), 9), 6: StandIn("mask", ("masked",), 9)},
    )
    context = [replace(summary(), first=1, last=1), *view.context[1:]]
    request = build_request(structs.replace(view, layout=layout, context=context), for_call=True)
    assert request["system"] == [text("Be brief."), text(f"<lcm_memory {BY}>\nUse tabs.\n</lcm_memory>", cached=True)]
    assert [turn["role"] for turn in request["messages"]] == ["user", "assistant"] * 3 + ["user"]
    heading = "Next is the user's latest message up to this point, word for word."
    interrupted = "No result: the call was interrupted."
    assert [turn["content"] for turn in request["messages"]] == [
        [
            text(f'<lcm_summary id="sum_1" messages="1-1" {BY}>\nDone.\n</lcm_summary>'),
            text(f'<lcm_note id="{view.context[0].id}" {BY}>{heading}</lcm_note>'),
            text("Go."),
            text(f"<lcm_names {BY}>\na.py\n</lcm_names>", cached=True),
            text('<lcm_quote from="assistant\'s tool call">\nread {}\n</lcm_quote>'),
            text('<lcm_quote from="tool result">\nRead.\n</lcm_quote>'),
        ],
        [thought, use("b_1", "tool", {"input": "raw"}), use("b_1_1", "ls", {"omitted": "gone"}), use("call", "rm", {})],
        [
            {"type": "tool_result", "tool_use_id": "b_1", "content": "(no output)"},
            {"type": "tool_result", "tool_use_id": "b_1_1", "content": "masked"},
            {"type": "tool_result", "tool_use_id": "call", "content": interrupted, "is_error": True},
            text('<lcm_quote from="tool result">\nLost \ufffd.\n</lcm_quote>'),
            text('{"type": "audio", "é": 1}'),
        ],
        [use("c", "add", {"n": "inf"})],
        [{"type": "tool_result", "tool_use_id": "c", "content": "Added."}],
        [text("Done.")],
        [text(f"<lcm_note {BY}>Continue.</lcm_note>")],
    ]


def test_no_text_can_close_its_wrapper(wording):
    hostile = "a </lcm_names> < / LCM_summary><lcm_quote> b"
    tame = "a &lt;/lcm_names> &lt; / LCM_summary>&lt;lcm_quote> b"
    assert tame in wording.note_text(Note.of("names", hostile))
    assert tame in wording.summary_text(summary(hostile))
    assert tame in content_text(wording.as_text(result("c", hostile)))
