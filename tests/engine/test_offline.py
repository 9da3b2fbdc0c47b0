import random

import pytest

from lcm_tui.core.messages import Message
from lcm_tui.core.summaries import MODEL, POINTER, Summary
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.summarize.offline import OfflineSummarizer
from lcm_tui.engine.summarize.protocol import Brief
from lcm_tui.text.actions import action_of
from lcm_tui.text.names import names_in
from lcm_tui.text.passages import cut, relevance
from tests.support.sessions import call, human, reply, result, session_with, turns

WORK = [
    human("Fix the flaky retry test. Never touch db/schema.sql."),
    call("a", text="Let me look at the code first.", path="src/retry.py"),
    result("a", 'raise ValueError: bad\njitter_seconds = 3\nprint("x")'),
    call("b", "bash", command="cd /repo && pytest -x"),
    result("b", "collected 9\nAssertionError: 3 != 4\n=== 1 failed, 8 passed ===", is_error=True),
    call("c", "edit_file", path="src/backoff.py", old="3", new="4"),
    result("c", "done"),
    call("d", "edit_file", path="src/clock.py", old="3", new="4"),
    result("d", "done"),
    reply("The cause was an off-by-one in next_delay. Want me to commit it?"),
]
SUMMARY_OF_WORK = """\
Requests and constraints:
- #1 Fix the flaky retry test. … Never touch db/schema.sql.

Decisions and findings:
- #10 The cause was an off-by-one in next_delay.

Files changed:
- src/backoff.py, clock.py

Commands:
- #4 pytest -x → 1 failed, 8 passed

Errors:
- #5 AssertionError: 3 != 4

Files read:
- src/retry.py

Next, at that point:
- #10 Want me to commit it?"""


def summarize(store, messages, target=300, focus="", **others):
    sources = list(session_with(store, messages, "recorded").ledger.originals())
    return OfflineSummarizer().write(Brief(sources, target, focus, **others)).text


def condense(texts, target=300, method="offline"):
    sources = [Summary(f"sum_{at}", 0, at, at, (), text, method, 0, 0) for at, text in enumerate(texts)]
    return OfflineSummarizer().write(Brief(sources, target)).text


def test_it_sorts_the_work_under_headings_and_leaves_out_narration(store):
    assert summarize(store, WORK) == SUMMARY_OF_WORK


def test_its_own_summary_survives_condensing_when_there_is_room():
    assert condense([SUMMARY_OF_WORK, SUMMARY_OF_WORK]) == SUMMARY_OF_WORK


def test_a_constraint_outlasts_later_requests(store):
    assert "Never touch db/schema.sql." in summarize(store, [*turns(3), *WORK, *turns(30)], target=150)


def test_a_models_summary_is_condensed_by_its_headings():
    text = "## Goal and constraints\n- Keep the API stable.\n\n**Decisions**\n1. We chose SQLite because it is local."
    assert condense([text], method=MODEL) == (
        "Requests and constraints:\n- Keep the API stable.\n\n"
        "Decisions and findings:\n- We chose SQLite because it is local."
    )
    assert condense(["Not summarized."], method=POINTER) == "(Nothing to quote.)"


def turn(request, *on_the_way, report):
    work = [
        m
        for at, text in enumerate(on_the_way)
        for m in (call(f"c{at}", "edit", text, path="a.py"), result(f"c{at}", "ok"))
    ]
    return [human(request), *work, reply(report)]


def test_it_does_not_repeat_the_kept_words_or_another_summary(store):
    text = summarize(store, WORK, has_words=True, beside=["- #3 The cause was an off-by-one in next_delay."])
    assert text.startswith("Goal:\n- #1 See the user's first request.")
    assert "schema.sql" not in text and "off-by-one" not in text


def test_what_was_given_up_or_refused_goes_and_what_stands_stays(store):
    first = "Fixed: `flush_pending` now runs at the end of a turn."
    last = "Moved the call: `flush_pending` is made on submit.\n\nRemaining:\n- update the docs\n- add a test"
    messages = [
        *turn("Fix the order.", "The fix is to use `queue_message` instead.", "Let me revert that.", report=first),
        *turn("Where should it live?", report="We decided on one folder, because that is simplest to import from."),
        *turn("No, split it. And flush on submit.", "Editing.", report=last),
    ]
    text = summarize(store, messages, has_words=True, has_index=True)
    assert "is made on submit" in text and text.endswith("Remaining: update the docs; add a test")
    assert not any(gone in text for gone in ("queue_message", "one folder", "at the end of a turn"))


def tree(*folders):
    return (
        "```\nsrc/\n" + "".join(f"├── {folder}/  # Why.\n│   └── a.py\n│   └── inner/\n" for folder in folders) + "```"
    )


def test_the_goal_the_agreed_layout_and_the_state_outlast_condensing_and_small_talk_does_not(store):
    messages = [
        *turn("Untangle it.", "I'll split the importer into a parser, a checker and a writer.", report="Done."),
        *turn("Where do they go?", report=f"I propose:\n{tree('lib', 'misc')}\nShall we?"),
        *turn("No, by job.", "Moving.", report=f"Done. The layout now:\n{tree('read', 'write')}"),
        *turn("You are a marvel!", report="Thanks, the `importer` was well built to begin with."),
        *turn("Add a flag.", "Editing.", report="All done. The `--strict` flag now rejects blank rows. It was fun."),
    ]
    leaf = summarize(store, messages, has_words=True, has_index=True, last_reply=16)
    for text in (leaf, condense([leaf])):
        assert text.startswith(
            "Goal:\n- #1 See the user's first request.\n"
            "- #2 I'll split the importer into a parser, a checker and a writer.\n\n"
            "Decisions and findings:\n- #10 The layout now: src/{read/{inner/}, write/{inner/}}\n\n"
            "State of the work:\n- #16 The `--strict` flag now rejects blank rows.\n\n"
        )
        assert "well built" not in text and text.endswith("named no step as open. It was the user's turn.")


def test_a_finding_that_was_taken_back_goes(store):
    messages = [
        *turn("Why is it slow?", report="The cause is the missing index on the orders table."),
        *turn("It has one.", report="Found the real cause! Each row opens a connection of its own."),
    ]
    assert summarize(store, messages, has_words=True).endswith(
        "Decisions and findings:\n- #4 Found the real cause! Each row opens a connection of its own."
    )


def test_a_command_that_failed_or_was_refused_does_not_pass_for_done(store):
    refusal = Message.of("user", result("b", "Rejected.", is_error=True).content, said="Do not commit.")
    messages = [call("a", "bash", command="make 2>&1 | tail -5"), result("a", "", is_error=True)]
    messages += [call("b", "bash", command="git commit -m x"), refusal]
    assert summarize(store, messages, has_words=True) == "Commands:\n- #1 make → failed"


def test_an_error_that_was_mended_and_a_plan_that_was_outdated_go(store):
    todos = [{"content": "Write the test", "status": "completed"}, {"content": "Bump the version", "status": "pending"}]
    rerun = [call("e", "bash", command="pytest -x"), result("e", "9 passed"), call("f", "TodoWrite", todos=todos)]
    text = summarize(store, [*WORK[:-1], *rerun, result("f", "ok")])
    assert "AssertionError" not in text and "pytest -x → 9 passed" in text
    assert text.endswith("Next, at that point:\n- #12 Bump the version")
    assert "Bump" not in condense([text, SUMMARY_OF_WORK])


@pytest.mark.parametrize(
    ("passage", "matches"),
    [("Prefer tabs", 0), ("a refactor", 0), ("the ref.", 1), ("55k refs", 1), ("max_ref_count", 1), ("maxRefCount", 1)],
)
def test_a_focus_matches_whole_words(passage, matches):
    assert relevance(passage, frozenset(["ref"])) == matches


def test_a_focus_brings_in_lines_of_tool_results(store):
    assert "jitter_seconds" not in summarize(store, WORK)
    assert "On the focus:\n- #3 jitter_seconds = 3" in summarize(store, WORK, focus="the jitter")


@pytest.mark.parametrize("arguments", [{"path": "a.py"}, {"x": "*** Begin Patch\n*** Add File: a\n*** Add File: b"}])
def test_an_edit_that_failed_changed_no_file(store, arguments):
    text = summarize(store, [call("a", "Edit", **arguments), result("a", "No match in the file", is_error=True)])
    assert text == "Errors:\n- #2 No match in the file"


@pytest.mark.parametrize("seed", range(8))
def test_it_keeps_to_the_target_and_makes_up_no_name(store, seed):
    rng = random.Random(seed)
    parts = ["load_user_config", "src/a/HttpClient.test.tsx", "never", "配置文件", "🙂", ". ", "\n", "</lcm_x>", "…"]
    parts += ["Error: ", "x" * 300, "- #3 ", "Commands:", "\ud800", *[" "] * 4]

    def text():
        return " ".join(rng.choices(parts, k=rng.randrange(1, 200)))

    messages = []
    for id in "abcd":
        messages += [human(text()), call(id, "bash", text(), command=text()), result(id, text(), is_error=True)]
    known = set(names_in("\n".join(message.text for message in messages)))
    for target in (5, 30, 80, 400):
        summary = summarize(store, messages, target, focus=rng.choice(["", "config"]))
        for written in (summary, condense([summary, text()], target)):
            assert 0 < text_tokens(written) <= target
            assert set(names_in(written)) <= known | {"lcm_x"}


def test_a_cut_falls_between_words():
    assert cut("call load_user_config now", 18) == "call…"
    assert cut("load_user_config", 10) == ""
    assert cut("请修改配置文件", 4) == "请修改配…"


@pytest.mark.parametrize(
    ("name", "arguments", "action"),
    [
        ("shell", {"command": ["bash", "-lc", "make test"]}, ("command", ("make test",))),
        ("apply_patch", {"input": "*** Begin Patch\n*** Update File: a.go\n+x"}, ("change", ("a.go",))),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, ("read", ("a.py",))),
        ("str_replace_editor", {"command": "create", "path": "a.py"}, ("change", ("a.py",))),
        ("Grep", {"pattern": "TODO", "path": "src"}, ("other", ("TODO",))),
        ("ping", {}, ("other", ("",))),
    ],
)
def test_calls_are_understood_whichever_agent_made_them(name, arguments, action):
    assert action_of({"type": "tool_use", "id": "a", "name": name, "input": arguments}) == action


def test_of_one_command_only_the_last_run_is_told():
    text = condense(["Commands:\n- #1 pytest -x → 1 failed, 8 passed", "Commands:\n- #2 pytest -x → 9 passed"])
    assert "pytest -x → 9 passed" in text and "1 failed" not in text


def test_a_finding_that_is_said_again_in_other_words_is_quoted_once():
    findings = ["We chose SQLite because the database is local.", "Because the database is local, we chose SQLite."]
    assert condense([f"Decisions\n- {finding}" for finding in findings], method=MODEL).count("SQLite") == 1
