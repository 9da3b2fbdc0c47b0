import random

import pytest

from lcm_tui.core.tokens import text_tokens
from lcm_tui.text.kept_words import Edit, choose, edited, written
from lcm_tui.text.rules import is_rule
from lcm_tui.text.typed import rules_in, sentences_of

LOG = "\n".join(f"2026-03-01 10:00:{second:02} worker must retry job {second}" for second in range(40))
TRACE = (
    "Traceback (most recent call last):\n" + '  File "a.py", line 3, in run\n    never_fail(job)\n' * 20 + "KeyError: 3"
)
CODE = "```\n" + "# always check the input first\ncheck(data)\n" * 50 + "```"
PLAIN_LOG = "\n".join(f"fetched page {number} of the listing from the mirror" for number in range(40))
JSON = '{"items": [' + '{"id": 1, "note": "Do not retry. It is over."}, ' * 40 + "{}]}"

PROSE = [
    f"The {room} opens before the others, and its staff want their bookings printed on a sheet of their own."
    for room in "lab ward desk gym pool shop cafe hall loft yard shed barn attic".split()  # noqa: SIM905
]


def said(*messages):
    return [sentence for position, text in enumerate(messages, 1) for sentence in sentences_of(text, position)]


@pytest.mark.parametrize(
    "text",
    [
        "Fix it.  Then test it, e.g. with pytest.\n\n- one thing\n  - a smaller thing\n2) another",
        "tools -> core/tools\r\ntui -> modes/interactive\r\n\r\nor do you have other suggestions?",
        "请不要修改迁移文件。测试要用中文写！好吗？",
        "run this:\n```sh\nmake test\n```\nand tell me",
        "an unclosed fence\n```\nis still typed text",
        "word " * 400 + "end",
        "\n".join(f"Note {number}: the service in region {number} listens on its own port." for number in range(11)),
        "\n".join(f"Step {number}: {line}" for number, line in enumerate(PROSE)),
        "\n".join(f"todo: {line}" for line in PROSE),
        f"<task>\n{' '.join(PROSE[:6])}\n</task>\n<context>{' '.join(PROSE[6:])}</context>",
        "Plan:" + "\n    - change `src/a/main_loop.py` (see #12) so `run_all()` takes 2 args" * 12,
        "set the timeout to 30 and port 8080 for v2 and keep max_conn at 100 (not 200) and then " * 12 + "stop",
        " ".join(f"Room {number} has a view." for number in range(900)),
    ],
    ids=lambda text: text[:12],
)
def test_what_was_typed_is_written_out_as_it_was(text):
    assert written(sentences_of(text, 7)) == f"[#7] {text}"


@pytest.mark.parametrize("paste", [LOG, TRACE, CODE, PLAIN_LOG, JSON, LOG * 200], ids=range(6))
def test_a_paste_is_cut_to_its_typed_opening_and_close(paste):
    found = sentences_of(f"This fails for me:\n{paste}\nFind out why. Never skip the test.")
    assert [sentence.kind for sentence in found] == ["typed", "cut", "typed", "typed"]
    assert [s.text for s in found if s.kind == "typed"] == [
        "This fails for me:",
        "Find out why.",
        "Never skip the test.",
    ]


def test_a_paragraph_between_two_pastes_stays():
    found = sentences_of(f"{LOG}\n{PROSE[0]} {PROSE[1]}\n{TRACE}")
    assert [sentence.kind for sentence in found] == ["cut", "typed", "typed", "cut"]


def test_a_sentence_wrapped_over_lines_is_one():
    text = "Whatever else you do while you are working on the billing package, never\nedit the old migrations. Thanks."
    assert rules_in(text) == [text.removesuffix(" Thanks.")]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Old migrations are frozen.", True),
        ("don’t push to main", True),
        ("Leave the public API alone", True),
        ("No new dependencies.", True),
        ("Can you make sure that the tests pass?", True),
        ("Ändere niemals die Migrationen.", True),
        ("不要修改迁移文件。", True),
        ("Why does it always fail?", False),
        ("I don't understand this error.", False),
        ("Never mind!", False),
        ("no, that is fine", False),
        ("keep going until done", False),
        ("Add a flag for it.", False),
    ],
)
def test_rules_are_told_from_reports_questions_and_single_requests(sentence, expected):
    assert is_rule(sentence) is expected


def test_pastes_go_first_and_rules_last():
    sentences = said(
        "Build the exporter.", "Never edit the schema. Why is it slow?", "$ make\nerror: no rule", "Add a flag."
    )
    order = []
    for room in range(len(written(sentences)), 0, -1):
        kept = choose(sentences, room, len)
        order += [sentence.text for sentence in sentences if sentence not in kept and sentence.text not in order]
    assert (order[0], order[-1]) == ("$ make\nerror: no rule", "Never edit the schema.")


def test_the_middle_of_a_long_document_goes_before_other_messages_but_not_its_rules():
    plan = [
        f"Step {word} covers the {word} module and what calls it."
        for word in map("".join, zip("abcdefghij" * 9, sorted("klmnopqrs" * 10), strict=True))
    ]
    text = " ".join(["Carry out this plan.", *plan[:45], "Do not rename tables.", *plan[45:], "Start now, please."])
    kept = written(choose(said("The backend is in ../api", text), 2200, len))
    assert all(part in kept for part in ("../api", "Carry out this plan.", "Do not rename tables.", "Start now", "[…]"))
    assert plan[44] not in kept


def test_edits_strike_pin_and_add():
    sentences = said("Use tabs. Be brief.", "Use tabs.", "Why is it slow?", "Use tabs.")
    edits = [Edit("struck", "Use tabs.", 2), Edit("pinned", "Why is it slow?", 3), Edit("added", "Ask first.", 3)]
    assert written(edited(sentences, edits)) == (
        "[#1] […] Be brief.\n[#3] Why is it slow?\n[added rule] Ask first.\n[#4] Use tabs."
    )
    assert written(choose(edited([], edits), 0)) == "[#3] Why is it slow?\n[added rule] Ask first."


@pytest.mark.parametrize("seed", range(6))
def test_any_text_is_quoted_exactly_and_fits_its_room(seed):
    rng = random.Random(seed)
    parts = [
        "never",
        "it",
        ". ",
        "\n",
        "\n\n",
        "- ",
        "```",
        "配置。",
        "🙂",
        "\ud800",
        "{",
        "x" * 700,
        "$ ",
        "\r",
        "İ",
        *" " * 5,
    ]
    messages = ["".join(rng.choices(parts, k=rng.randrange(80))) for _ in range(30)]
    sentences = said(*messages)
    assert all(s.text.strip() and s.text in messages[s.position - 1] for s in sentences if s.kind != "cut")
    for room in (0, 20, 300, 2000):
        assert len(written(choose(sentences, room, len))) <= room
        assert text_tokens(written(choose(sentences, room))) <= room
