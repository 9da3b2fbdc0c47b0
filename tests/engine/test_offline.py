import random

import pytest
from msgspec.structs import replace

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
- #1 user: Fix the flaky retry test. … Never touch db/schema.sql.
- #10 agent's reply to #1: The cause was an off-by-one in next_delay."""


def summarize(store, messages, target=300, focus="", **others):
    sources = list(session_with(store, messages, "recorded").ledger.originals())
    return OfflineSummarizer().write(Brief(sources, target, focus, **others)).text


def condense(texts, target=300, method="offline"):
    sources = [Summary(f"sum_{at}", 0, at, at, (), text, method, 0, 0) for at, text in enumerate(texts)]
    return OfflineSummarizer().write(Brief(sources, target)).text


def test_it_quotes_findings_with_their_source_and_leaves_out_intents_and_offers(store):
    assert summarize(store, WORK) == SUMMARY_OF_WORK


def test_its_own_summary_survives_condensing_when_there_is_room():
    assert condense([SUMMARY_OF_WORK, SUMMARY_OF_WORK]) == SUMMARY_OF_WORK


def test_a_constraint_outlasts_later_requests(store):
    assert "Never touch db/schema.sql." in summarize(store, [*turns(3), *WORK, *turns(30)], target=150)


def test_a_models_summary_is_condensed_by_its_headings():
    text = "## Goal and constraints\n- Keep the API stable.\n\n**Decisions**\n1. We chose SQLite because it is local."
    assert condense([f"{text}\n## Next steps\n- Add the index, because it is missing."], method=MODEL) == (
        "- #0 summary, Goal and constraints: Keep the API stable.\n"
        "- #0 summary, Decisions: We chose SQLite because it is local."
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
    text = summarize(
        store, WORK, has_words=True, beside=["- #3 agent's reply: The cause was an off-by-one in next_delay."]
    )
    assert "schema.sql" not in text and "off-by-one" not in text


def test_what_was_given_up_or_refused_goes_and_what_stands_stays(store):
    first = "Fixed: `flush_pending` now runs at the end of a turn."
    last = "Moved the call: `flush_pending` is made on submit.\n\nRemaining:\n- update the docs\n- add a test"
    messages = [
        *turn("Fix the order.", "The fix is to use `queue_message` instead.", "Let me revert that.", report=first),
        *turn("Where should it live?", report="We decided on one folder, because that is simplest to import from."),
        *turn("No, split it. And flush on submit.", "Editing.", report=last),
    ]
    text = summarize(store, messages, has_words=True)
    assert "is made on submit" in text
    assert not any(gone in text for gone in ("queue_message", "one folder", "update the docs"))


def tree(*folders):
    return (
        "```\nsrc/\n" + "".join(f"├── {folder}/  # Why.\n│   └── a.py\n│   └── inner/\n" for folder in folders) + "```"
    )


def test_a_layout_outlasts_condensing(store):
    leaf = summarize(store, turn("By job.", "Moving.", report=f"Done. The layout now:\n{tree('read', 'write')}"))
    assert "The layout now: src/{read/{inner/}, write/{inner/}}" in condense([leaf])


@pytest.mark.parametrize(
    ("said", "quoted"),
    [
        ("Yes, it does, as far as I can tell from here.", ""),
        ("No, `git reset` keeps the branches as they are.", "`git reset` keeps the branches as they are."),
        ("I haven't written the `parser` tests yet.", ""),
        ("Which one?\nA) Only on `close`, because it is cheap", ""),
        ("No — not for all of the `stale` ones.", ""),
        ("In `hooks.go`, add the name of the hook:\n```\nx\n```", ""),
        ("Tell me these:\n- Is `vscode` gone?\n- And the `docs` issues", ""),
        ("```\nsleep(9)\n```\nThat is the reason why `fetch` hangs.", ""),
        ("Options:\n- Go back to `worktree.Add`\n- Keep it", ""),
        ("Pros:\n- Exact, because it counts only `this_turn`", ""),
        ("Ready to start on the `AgentSession` class.", ""),
        ("I can see the issue now.", ""),
        ("All 52 tests pass on my machine now.", ""),
        ("Next, the `parser` has to move because it is slow.", ""),
        ("The pool has a bug. That is why `fetch` hangs.", "The pool has a bug. That is why `fetch` hangs."),
    ],
)
def test_it_quotes_no_answer_that_needs_its_question_and_no_status(store, said, quoted):
    text = summarize(store, [human("Does it?"), reply(said)], has_words=True)
    assert text == (f"- #2 agent's reply to #1: {quoted}" if quoted else "(Nothing to quote.)")


def test_a_finding_that_was_taken_back_goes(store):
    messages = [
        *turn("Why is it slow?", report="The cause is the missing index on the orders table."),
        *turn("It has one.", report="Found the real cause! Each row opens a connection of its own."),
    ]
    assert summarize(store, messages, has_words=True) == (
        "- #4 agent's reply to #3: Found the real cause! Each row opens a connection of its own."
    )


def test_a_reply_has_the_last_word_on_the_guesses_before_it(store):
    guess, reason = "The bug is in the `cache` layer.", "A `deque` suits here because it drops the oldest."
    work = turn("Why is it slow?", guess, reason, report="The `orders` table has no index.")
    assert guess in summarize(store, work[:-1])
    for text in (summarize(store, work), condense([summarize(store, work[:-1]), summarize(store, work)])):
        assert guess not in text and f"before an edit to a.py: {reason}" in text


@pytest.mark.parametrize("folded", [2, 3, 4])
def test_a_conclusion_goes_if_the_agent_gives_in(store, folded):
    said = "The fix is to clear the `cache`.\n\nAdded a `timing` log to the loader."
    talk = [human("Why?"), reply(said), human("There is no cache."), reply("You're right, there is none.")]
    originals = list(session_with(store, talk, "recorded").ledger.originals())
    text = OfflineSummarizer().write(Brief(originals[:folded], 300, has_words=True, after=originals[folded:])).text
    assert "clear the" not in text and "`timing` log" in text


@pytest.mark.parametrize(
    ("said", "is_quoted"),
    [
        ("The `worker` is waiting on the build to end.", False),
        ("Now rewrite `main.py` to use the new module.", False),
        ("The problem is likely a wrong `parent` commit.", False),
        ("The best place is `common.go` for this helper. Actually, it can stay.", False),
        ("The `worker` found that the lock file is old.", True),
        ("Now let me revert my change to `detect`, since it hides the fault.", True),
    ],
)
def test_progress_is_left_out_and_an_undoing_is_not(store, said, is_quoted):
    assert (said in summarize(store, turn("Go.", said, report="")[:-1])) == is_quoted


def test_an_intent_stays_only_before_an_edit(store):
    said = "The `pool` has no limit of its own on the number of open connections, so I'm counting its users."
    assert summarize(store, [call("a", text=said, path="a.py")]).endswith("of open connections…")
    assert said in summarize(store, [call("a", "edit", said, path="a.py")])


@pytest.mark.parametrize(("answer", "stands"), [("yes, do that", True), ("What does `paths` hold?", False)])
def test_a_proposal_stands_if_it_was_taken_up(store, answer, stands):
    said = "We could move `session_id` to the `paths` package."
    assert (said in summarize(store, [human("Where?"), reply(said), human(answer)])) == stands


def test_a_second_reply_is_not_to_the_same_request(store):
    text = summarize(store, [*WORK, reply("The plan is saved in `docs/plan.md` for later.")])
    assert "- #11 agent's reply: The plan" in text


def test_where_nothing_was_said_it_lists_the_calls_without_a_verdict(store):
    messages = [call("a", "bash", command="cd /repo && make"), result("a", "PASS")]
    messages += [call("b", "bash", command="git push"), result("b", "The user refused", is_error=True)]
    assert summarize(store, messages) == "- #1 tool call: bash make"


@pytest.mark.parametrize(
    ("passage", "matches"),
    [("Prefer tabs", 0), ("a refactor", 0), ("the ref.", 1), ("55k refs", 1), ("max_ref_count", 1), ("maxRefCount", 1)],
)
def test_a_focus_matches_whole_words(passage, matches):
    assert relevance(passage, frozenset(["ref"])) == matches


def test_a_focus_brings_in_lines_of_tool_results(store):
    assert "jitter_seconds" not in summarize(store, WORK)
    assert "- #3 tool output: jitter_seconds = 3" in summarize(store, WORK, focus="the jitter")


@pytest.mark.parametrize("seed", range(8))
def test_it_keeps_to_the_target_and_makes_up_no_name(store, seed):
    rng = random.Random(seed)
    parts = ["load_user_config", "src/a/HttpClient.test.tsx", "never", "配置文件", "🙂", ". ", "\n", "</lcm_x>", "…"]
    parts += ["Error: ", "x" * 300, "- #3 user: ", "Commands:", "\ud800", *[" "] * 4]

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


def test_a_finding_that_is_said_again_in_other_words_is_quoted_once():
    findings = ["We chose SQLite because the database is local.", "Because the database is local, we chose SQLite."]
    assert condense([f"Decisions\n- {finding}" for finding in findings], method=MODEL).count("SQLite") == 1


@pytest.mark.parametrize(
    ("said", "quoted"),
    [
        ("`connect` sets up a client. Assumes that a server runs, because it starts none.", None),
        (
            "**Check the tree**\n```\nx\n```\n- Fails on `stash`, because that hides the files",
            "Check the tree: Fails on `stash`, because that hides the files",
        ),
        (
            "Issue 12 in Gradle\n- Root cause: it ignores `HTTP_PROXY`",
            "Issue 12 in Gradle: Root cause: it ignores `HTTP_PROXY`",
        ),
    ],
)
def test_a_passage_comes_with_its_subject(store, said, quoted):
    assert summarize(store, [reply(said)]) == f"- #1 agent's reply: {quoted or said}"


@pytest.mark.parametrize("folded", [2, 4])
def test_what_was_said_of_code_goes_once_it_has_changed(store, folded):
    gap, other = "No test covers `load()` here.", "No code calls `save` here."
    reason = "We chose `load` because it streams."
    talk = [human("Tests?"), reply(f"{gap}\n\n{reason}\n\n{other}")]
    talk += [human("Add one."), reply("Added a test of `load`.")]
    originals = list(session_with(store, talk, "recorded").ledger.originals())
    text = OfflineSummarizer().write(Brief(originals[:folded], 300, has_words=True, after=originals[folded:])).text
    assert gap not in text and reason in text and other in text


def test_a_guess_goes_if_its_turn_ended_beyond_the_sources(store):
    work = turn(
        "Why is it slow?", guess := "The bug is in the `cache` layer.", report="The `orders` table has no index."
    )
    *sources, last = session_with(store, work, "recorded").ledger.originals()
    assert guess not in OfflineSummarizer().write(Brief(sources, 300, after=[last])).text


def test_a_reply_that_only_waits_for_a_notice_goes(store):
    waiting, notice = reply("A helper has started on the list page."), replace(human("Finished."), origin="injected")
    assert "helper" in summarize(store, [waiting, human("Good to hear.")])
    assert "helper" not in summarize(store, [waiting, notice])
