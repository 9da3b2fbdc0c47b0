import json

import pytest

from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine import steering
from lcm_tui.engine.session import Session
from lcm_tui.engine.working_state import WorkingState, working_state_at
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.commands import outside_effects
from lcm_tui.text.kept_words import Edit
from tests.support.sessions import call, human, prompt_holds, replayed, reply, result, session_with, turns

REFUSAL = "The user doesn't want to proceed with this tool use."
DONE, TRIED = "Already done outside; do not repeat", "Tried outside, and not seen to succeed"


def using(tool, output="done", is_error=False, **arguments):
    return [call("c", tool, **arguments), result("c", output, is_error=is_error)]


def ran(command, output="", is_error=False):
    return using("bash", output, is_error, command=command)


def state_of(*work):
    """Stored and read back after each message."""
    state = WorkingState("/repo")
    for pair in enumerate((message for both in work for message in both), 1):
        state = WorkingState.from_json(json.loads(json.dumps(state.read([pair]).to_json())))
    return state


def sections(*work):
    return dict(state_of(*work).sections())


def test_tasks_are_open_until_a_call_closes_them():
    made = [using("TaskCreate", f"Task #{n} created", subject=f"Part {n}") for n in (1, 2, 3)]
    updates = [
        using("TaskUpdate", taskId="1", status="completed"),
        using("TaskUpdate", taskId="3", status="in_progress"),
    ]
    failed = using("TaskUpdate", "No.", True, taskId="2", status="completed")
    assert sections(*made, *updates, failed) == {
        "Open tasks": ["[pending] task 2: Part 2", "[in progress] task 3: Part 3"]
    }
    todos = using("TodoWrite", todos=[{"content": "Old", "status": "pending"}])
    plan = using("update_plan", plan=[{"step": "A", "status": "completed"}, {"step": "B", "status": "pending"}])
    assert sections(todos, plan) == {"Open tasks": ["[pending] B"]}


def test_only_an_approved_plan_is_in_force():
    assert sections(using("billing", plan="pro"), using("billing", plan=[{"step": "pay"}])) == {}
    refused = using("ExitPlanMode", REFUSAL, True, plan="# Rewrite it")
    assert sections(refused) == {"The user refused": ["#1 ExitPlanMode: a plan"]}
    approved = using(
        "ExitPlanMode", "Your plan has been saved to: /p.md", plan="# Patch it\n\n```\nx\n```\n- Add a test"
    )
    assert sections(refused, approved) == {"Plan approved in #3": ["Saved in /p.md", "Patch it", "Add a test"]}


def test_a_plan_that_opens_a_fresh_context_is_in_force(store):
    session = session_with(store, [human("Implement the following plan:\n\n# Patch it"), *turns(6)])
    assert dict(working_state_at(session.ledger).sections()) == {"Plan approved in #1": ["Patch it"]}
    steering.compact(session)
    assert "Patch it" in session.layout.note("working").text


def test_files_are_listed_where_they_are_now():
    patch = "*** Begin Patch\n*** Update File: a/index.ts\n*** Move to: c/index.ts\n+x\n*** End Patch"
    assert sections(
        using("read_file", path="/repo/docs/plan.md"),
        using("write_file", path="/repo/src/new.py", content="x"),
        using("Edit", "No match", True, path="src/failed.py"),
        ran("cd src && git mv new.py cli.py; cat > b.py <<'E'\nrm c.py\nE\nrm ../docs/plan.md"),
        ran("mv src/cli.py gone.py", "No such file", True),
        using("apply_patch", input=patch),
        using("read_file", path="src/b.py"),
    ) == {"Files changed": ["c/index.ts (moved)", "docs/plan.md (deleted)", "src/{b.py, cli.py (moved)}"]}


def test_commits_and_branches_come_from_what_git_printed():
    assert sections(
        ran('git add . && git commit -m "$(cat <<\'E\'\nFix "it"; git push\nE\n)"', "[fix/x 1a2b3c4] Fix it"),
        ran("git commit -m Again", "nothing to commit", True),
        ran("cat notes.txt", "[main 9999999] Not ours\nOn branch other"),
        ran("cd /tmp/try && git commit -m First", "[main (root-commit) 5dffb3a] First"),
        ran("git reset --hard HEAD~1"),
    ) == {
        "Branch, as last seen": ["#7 main (in /tmp/try)", "#1 fix/x"],
        "Commits": [
            "#9 ran git reset --hard HEAD~1, which may have undone earlier ones",
            "#7 5dffb3a First (in /tmp/try)",
            "#1 1a2b3c4 Fix it",
        ],
    }
    assert sections(ran("git status", "On branch main"), ran("git switch -q other")) == {}


def test_only_what_went_through_counts_as_done_outside():
    found = sections(
        ran("gh pr create --fill", "https://example.com/pull/7"),
        ran("git push", REFUSAL, True),
        ran("git push -f | tail", "! [rejected] main"),
    )
    assert found == {
        "The user refused": ["#3 bash: git push"],
        DONE: ["#1 gh pr create --fill → https://example.com/pull/7"],
        TRIED: ["#5 git push -f (an error was printed)"],
    }


def test_a_later_success_ends_a_doubt_and_a_refusal():
    hidden = ran("git push 2>&1 | tail -1", "and the repository exists.")
    assert sections(hidden) == {TRIED: ["#1 git push (its exit code was hidden)"]}
    pushed = ran("git push | tail", "To example.com:a/b\n   1a2b3c4..5dffb3a  main -> main")
    assert sections(hidden, ran("git push | tail", REFUSAL, True), pushed) == {DONE: ["#5 git push"]}


@pytest.mark.parametrize(
    ("refused", "done"),
    [
        (ran("git -C /repo read-tree HEAD", REFUSAL, True), ran("git read-tree HEAD 2>&1")),
        (ran("git add . && git commit -m One", REFUSAL, True), ran("git commit -m Two")),
        (using("Edit", REFUSAL, True, path="a.py"), using("Edit", path="a.py")),
    ],
)
def test_what_was_done_after_all_is_no_longer_refused(refused, done):
    assert "The user refused" in sections(refused, ran("ls")) and "The user refused" not in sections(refused, done)


def test_folders_are_followed_as_the_shell_does():
    output = "On branch main\nShell cwd was reset to /repo"
    assert sections(ran("cd /tmp && cd try && git status", output)) == {
        "Branch, as last seen": ["#1 main (in /tmp/try)"]
    }
    assert sections(ran("git -C a log; git -C b status", output)) == {"Branch, as last seen": ["#1 main (in b)"]}


def test_a_check_that_ran_again_among_others_has_one_last_run():
    found = sections(ran("ruff check", "1 error", True), ran("ruff check && pytest", "2 passed"))
    assert found["Last run of each check"] == ["#3 ruff check && pytest → printed “2 passed”"]


def test_a_comments_address_is_not_its_authors():
    page = "https://example.com/a/b/pull/1#r2"
    answer = f'{{"user":{{"html_url":"https://example.com/ann"}},"html_url":"{page}"}}'
    assert sections(ran("gh api x -f body=Done", answer)) == {DONE: [f"#1 gh api x -f body=Done → {page}"]}


@pytest.mark.parametrize(
    ("command", "output", "told"),
    [
        ("git commit -qm Two | tail -1", "nothing to commit, working tree clean", []),
        ("git commit -qm Two; ls", "a.py", ["#3 tried git commit -qm Two (its exit code was hidden)"]),
        ("git commit -qm Two && ls | head", "a.py", ["#3 ran git commit -qm Two"]),
        ("git commit -qm 'Two'; git log --oneline", "2222222 Two\n1111111 One", ["#3 2222222 Two"]),
        ("git commit -m 'Add a -q flag'", "[main 2222222] Add a -q flag", ["#3 2222222 Add a -q flag"]),
        (
            "git reset --soft HEAD~1 && git commit -m Two",
            "[main 2222222] Two",
            ["#3 2222222 Two", "#3 ran git reset --soft HEAD~1, which may have undone earlier ones"],
        ),
    ],
)
def test_a_commit_is_told_only_as_far_as_its_result_shows(command, output, told):
    found = sections(ran("git commit -m One", "[main 1111111] One"), ran(command, output))
    assert found["Commits"] == [*told, "#1 1111111 One"]


def test_a_commit_in_the_background_is_doubted_until_it_ends():
    started = ran("git commit -m One", "Process running with session ID 7")
    ended = using("write_stdin", "Process exited with code 0\nOutput:\n[main 1111111] One", session_id=7)
    assert sections(started)["Commits"] == ["#1 tried git commit -m One (no end seen)"]
    assert sections(started, ended)["Commits"] == ["#1 1111111 One"]


def test_a_stray_error_does_not_undo_what_has_an_address():
    made = ran("gh pr create --fill", "sh: x: command not found\nhttps://example.com/pull/7")
    assert sections(made) == {DONE: ["#1 gh pr create --fill → https://example.com/pull/7"]}


def test_an_amended_commit_is_gone():
    amended = ran("git commit --amend -m Two", "[main 2222222] Two")
    assert sections(ran("git commit -m One", "[main 1111111] One"), amended)["Commits"] == ["#3 2222222 Two"]


@pytest.mark.parametrize(
    ("command", "is_outside"),
    [
        ("make && git -C x push origin main", True),
        ("gh api repos/a/b/pulls/1/comments/2/replies -f body=Fixed", True),
        ("curl -X POST https://example.com/hook", True),
        ("git push --dry-run", False),
        ("gh api repos/a/b/pulls -X GET -f state=open", False),
        ("gh api graphql -f query='{ viewer }'", False),
        ("curl -d x localhost:80", False),
        ("echo 'then; git push'", False),
    ],
)
def test_outside_effects(command, is_outside):
    assert bool(outside_effects(ran(command)[0].content[0])) == is_outside


@pytest.mark.parametrize(
    ("command", "output", "is_error", "told"),
    [
        ("cd /repo && pytest 2>&1", "== 9 passed ==", False, "#3 pytest → printed “9 passed”"),
        (
            "pytest",
            "Exit code 1\nKeyError: x\n1 failed",
            True,
            "#3 pytest → exit code 1; printed “KeyError: x”, “1 failed”",
        ),
        ("pytest && rm x", "Exit code 1\nrm: no", True, "#3 pytest && rm x → exit code 1; last line “rm: no”"),
        ("pytest | tail", "Exit code: 0\nFAILED a", False, "#3 pytest | tail → printed “FAILED a”"),
        ("pytest", "warning: no tests to run\nPASS", False, "#3 pytest → printed “warning: no tests to run”"),
        ("pytest", "ok a 1s [no tests to run]\nok b 2s", False, "#3 pytest → printed “ok b 2s”"),
        ("pytest | head", "a.go:5:9: too few\nwant (int)", False, "#3 pytest | head → printed “a.go:5:9: too few”"),
        ("pytest", "Exit code 1\n[Request interrupted by user]", True, "#3 pytest → stopped before its end"),
        ("pytest", "Process running with session ID 7\n3 passed", False, "#3 pytest → no end seen"),
        ("pytest", "<tool_use_error>Sibling tool call errored</tool_use_error>", True, "#1 pytest → no output"),
        ("pytest", "(Bash completed with no output)", False, "#3 pytest → no output"),
        ("grep pytest a.txt", "1 passed", False, "#1 pytest → no output"),
    ],
)
def test_a_check_is_told_only_as_far_as_its_result_shows(command, output, is_error, told):
    assert sections(ran("pytest"), ran(command, output, is_error))["Last run of each check"] == [told]


def test_a_check_that_ends_later_and_is_then_outdated():
    started = ran("npm test", "Process running with session ID 7")
    ended = using("write_stdin", "Process exited with code 0\nOutput:\n4 pass", session_id=7)
    assert sections(started, ended, using("Edit", path="a.js"))["Last run of each check"] == [
        "#1 npm test → exit code 0; printed “4 pass” (files were changed after it)"
    ]


@pytest.mark.parametrize("room", [0, 60, 120, 250])
def test_the_sections_share_the_room(room):
    pushes = [ran(f"git push origin branch{n}") for n in range(30)]
    text = state_of(*pushes, using("Edit", path="a.py")).text(room)
    assert text_tokens(text) <= room
    assert room < 120 or ("branch29" in text and "branch0" not in text and " more\n" in text and "a.py" in text)


def test_it_stands_once_and_current_and_no_compaction_rereads_history(store, monkeypatch):
    def work(number):
        yield from turns(6, seed=number)
        yield from using("TodoWrite", todos=[{"content": f"Ship part {number}", "status": "pending"}])
        yield from ran("git commit -m x", f"[main abcdef{number}] Part")

    session, read, messages = session_with(store, []), [], Ledger.messages
    monkeypatch.setattr(
        Ledger, "messages", lambda own, some: read.extend(e.position for e in some) or messages(own, some)
    )
    for number in range(3):
        for message in [*work(number), reply("Done.")]:
            session.append(message)
        read.clear()
        steering.compact(session)
    assert min(read) > 55
    text = session.layout.note("working").text
    assert "Ship part 2" in text and "abcdef0" in text and not prompt_holds(session.view(), "Ship part 1")
    assert working_state_at(session.ledger).text(1000) == text
    assert not working_state_at(session.ledger, 3).tasks


def index_of(session, step=None):
    return session.view(step).layout.note("names")


def searching(count):
    """More names than an index can hold, and one that the agent keeps using."""
    yield human("Tidy up, but not typed_name.")
    for turn in range(count):
        yield call(f"c{turn}", "grep", f"The cause is in part {turn}, I found.", pattern=f"once_{turn} ConnectionPool")
        yield result(f"c{turn}", "printed_name " * 100)


def test_the_index_is_small_and_has_only_names_that_the_agent_used(store):
    index = index_of(replayed(store, searching(150)))
    assert "ConnectionPool" in index.text and 100 < index.tokens < 0.04 * 6000
    assert not any(name in index.text for name in ("typed_name", "printed_name", "once_1 "))


def test_a_struck_sentence_returns_through_no_note(store):
    sentence = "Use ConnectionPool for all"
    todo = using("TodoWrite", todos=[{"content": sentence, "status": "pending"}])
    session = session_with(store, [human(f"{sentence}."), *todo, *searching(9), human("Go on."), reply("Done.")])
    steering.compact(session)
    before = session.layout.notes
    steering.edit_words(session, Edit("struck", f"{sentence}.", 1))
    assert not prompt_holds(session.view(), "ConnectionPool")
    steering.undo(session)
    assert session.layout.notes == before
    steering.edit_words(session, Edit("struck", f"{sentence}.", 1))
    for message in searching(9):
        session.append(message)
    steering.compact(session)
    assert not any("ConnectionPool" in note.text for note in session.layout.notes)


def test_messages_folded_by_hand_leave_no_names(store):
    session = session_with(store, [*searching(9), *turns(3)])
    steering.commit(session, steering.plan_compaction(session, span=(2, 19)))
    assert not prompt_holds(session.view(), "ConnectionPool")
    steering.compact(session)
    assert not prompt_holds(session.view(), "ConnectionPool")


def test_a_dropped_call_leaves_the_working_state(store):
    session = session_with(store, [*turns(1), *ran("git push origin zebra"), *turns(6)])
    steering.compact(session)
    assert prompt_holds(session.view(), "zebra")
    steering.drop(session, session.ledger.entry(5))
    assert not prompt_holds(session.view(), "zebra") and not working_state_at(session.ledger).outside


def test_the_index_can_be_turned_off(store):
    assert index_of(replayed(store, turns(40), names=False)) is None


def test_the_notes_do_not_look_ahead(store):
    short, long = replayed(store, turns(30)), replayed(store, turns(60))
    step = short.ledger.find_events("compaction")[-1].step
    assert short.view(step).layout.notes == long.view(step).layout.notes != ()


def test_the_index_is_the_same_after_a_restart_a_fork_or_an_undo(store):
    session = replayed(store, turns(40))
    before, fork = index_of(session), steering.fork(session.ledger)
    steering.compact(session)
    after = index_of(session)
    assert after != before
    steering.compact(Session.open(store, fork.id))
    assert index_of(fork) == after
    steering.undo(session)
    assert index_of(session) == before


def test_turned_on_late_the_index_takes_in_what_was_folded_before(store):
    session = session_with(store, searching(3), window=32_000, names=False)
    steering.compact(session)
    session.configure(names=True)
    for message in turns(20):
        session.append(message)
    steering.compact(session)
    assert "once_1" in index_of(session).text


def test_a_drop_renews_the_working_state_without_an_index(store):
    session = session_with(store, [*turns(1), *ran("git push origin zebra"), *turns(6)], names=False)
    steering.compact(session)
    steering.drop(session, session.ledger.entry(5))
    assert not prompt_holds(session.view(), "zebra")


def test_the_index_lists_a_file_that_was_read_but_not_one_since_deleted(store):
    reads = [*using("read_file", path="lib/kept.py"), *using("read_file", path="lib/gone.py"), *ran("rm lib/gone.py")]
    session = session_with(store, [human("Go."), *reads, *turns(8)])
    steering.compact(session)
    assert "lib/kept.py" in index_of(session).text and "gone.py" not in index_of(session).text


def test_the_state_of_a_recorded_session_resumes_from_a_checkpoint(store, monkeypatch):
    ledger = session_with(store, [*ran("git push"), *turns(130, result_words=10)], "recorded").ledger
    whole, read, entries = working_state_at(ledger), [], Ledger.entries
    monkeypatch.setattr(Ledger, "entries", lambda own, *span: read.append(span) or entries(own, *span))
    assert working_state_at(ledger) == whole and read == [(501, 522)]
