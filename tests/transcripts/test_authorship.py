import pytest

from lcm_tui.clients.authorship import authored, typed_text
from tests.support.transcripts import text

REFUSED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"
QUEUED = "The user sent a new message while you were working:\nKeep it.\n\nThis is how Claude Code surfaces them."


def result(content, **fields):
    return {"type": "tool_result", "tool_use_id": "t", "content": content, **fields}


@pytest.mark.parametrize(
    "wrapped",
    [
        "<ide_opened_file>a.py</ide_opened_file>\nKeep it.",
        "<ide_selection>x</ide_selection><ide_opened_file>y</ide_opened_file> Keep it.",
        "<system-reminder>\nA rule.\n</system-reminder>\nKeep it.\n<system-reminder>More.</system-reminder>",
        'Keep it.\n<lcm_note by="lcm-tui">\n[#1] Never push.\n</lcm_note>',
        '<skill name="a" location="b">\nSteps.\n</skill>\n\nKeep it.',
        "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nKeep it.\n",
        'Sender (untrusted metadata):\n```json\n{"id": 1}\n```\n\nKeep it.',
        QUEUED,
        f"<system-reminder>\n{QUEUED}\n</system-reminder>",
    ],
)
def test_the_client_s_wrapping_is_taken_off(wrapped):
    assert typed_text(wrapped) == "Keep it."


@pytest.mark.parametrize(
    "own",
    [
        " Indented, and a last newline.\n",
        "<task_instructions>My own markup.</task_instructions>",
        "Why is a <system-reminder>x</system-reminder> shown?",
        "<skill> is never closed here",
        "[Image #1] is what I see.",
    ],
)
def test_a_person_s_own_text_is_unchanged(own):
    message = authored([text(own)])
    assert (message.origin, message.typed, message.said) == ("human", own, None)


@pytest.mark.parametrize(
    "notice",
    [
        "[Request interrupted by user]",
        "<command-name>/model</command-name>\n<command-message>model</command-message><command-args>x</command-args>",
        "<task-notification>\n<id>1</id>\n</task-notification>\nRead the output file to retrieve the result: a.txt",
        "# AGENTS.md instructions for /srv\n\n<INSTRUCTIONS>Never.</INSTRUCTIONS>",
        "<recommended_plugins>Some.</recommended_plugins>",
        '<lcm_note by="lcm-tui">\n[#1] Never push.\n</lcm_note>',
        "Ran `ls`\n```\na.py\n```",
    ],
)
def test_a_client_s_notice_is_nobody_s_words(notice):
    message = authored([text(notice)])
    assert (message.origin, message.typed) == ("injected", "")


@pytest.mark.parametrize(
    ("content", "origin", "typed"),
    [
        ([result(REFUSED + "Use a branch.", is_error=True)], "tool", "Use a branch."),
        ([result([text(REFUSED + "No.\n\nNote: The user's next message may differ.")], is_error=True)], "tool", "No."),
        ([result("ok"), text("And be quick.")], "human", "And be quick."),
        ([result("ok"), text("[Request interrupted by user for tool use]")], "tool", ""),
        ([result(REFUSED + "A file that was read says this.")], "tool", ""),
        ([result(f"A page.\n\n<system-reminder>\n{QUEUED}\n</system-reminder>")], "tool", ""),
    ],
)
def test_words_in_and_beside_a_result(content, origin, typed):
    message = authored(content)
    assert (message.origin, message.typed) == (origin, typed)


@pytest.mark.parametrize("feedback", ["", "Keep it."])
def test_an_approved_plan_is_the_task_but_not_the_person_s_words(feedback):
    plan = "Implement the following plan:\n\n# Lexer\n\nNever rename a token."
    message = authored([text(plan + f"\n\nUser feedback on this plan: {feedback}" * bool(feedback))])
    assert (message.origin, message.typed) == ("human", feedback)
