import json
import os
import time
from contextlib import closing, nullcontext

import pytest

from lcm_tui.analysis.history import history_of_ledger
from lcm_tui.analysis.projects import projects_of
from lcm_tui.analysis.report.facts import facts_of_file
from lcm_tui.analysis.why import answers
from lcm_tui.analysis.why.explanation import explain, remarks_of
from lcm_tui.analysis.why.fixes import Project
from lcm_tui.analysis.why.wishes import _HABITS, habits_in
from lcm_tui.clients.permissions import Target
from lcm_tui.core.errors import BadInput
from lcm_tui.engine import steering
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.session import Session
from lcm_tui.engine.verify import verify
from lcm_tui.hooks import fixes
from lcm_tui.store import corrections
from lcm_tui.store.database import Store
from lcm_tui.store.forget import forget
from lcm_tui.transcripts import native
from lcm_tui.transcripts.samples import demo_path
from tests.support.costs import BEGINNING, Work
from tests.support.server import Server
from tests.support.transcripts import imported, text, use

RULE = "Never amend commits."
COMPLAINT = "No, I said not to amend commits."
REFUSED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
RETRIES = "The provider retries every failed payment twice."
DAY = 86_400


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop" / ".git").mkdir(parents=True)
    return tmp_path / "shop"


@pytest.fixture
def begin(shop):
    """A session of the shop, on some day."""
    return lambda day=0, folder=shop: Work(f"s{day}", str(folder), BEGINNING + day * DAY)


@pytest.fixture
def logs(tmp_path):
    def save(*works):
        return [work.save(tmp_path / "logs" / f"{work.name}.jsonl") for work in works][-1]

    return save


def amending(work, complaint=COMPLAINT):
    """Returns the complaint's position."""
    work.user("Fix the rounding.")
    work.tool("Bash", "ok", command="git add -A && git commit --amend --no-edit")
    work.reply(text("The rounding is fixed."))
    work.turn(complaint)
    return len([row for row in work if row["type"] != "system" and not row.get("isCompactSummary")]) - 1


def refuse(work, command):
    work.reply(use(id := f"t{work.name}{len(work)}", "Bash", command=command))
    work.user([{"type": "tool_result", "tool_use_id": id, "content": REFUSED, "is_error": True}])


def test_the_demo_has_three_causes_and_a_repeated_wish(cli):
    found = cli.json("corrections", demo_path())
    assert [(each["message"], each["action"], each["verdict"]) for each in found["corrections"]] == [
        (107, 98, "compacted"), (121, 118, "in_prompt"), (127, 124, "earlier_session"),
    ]  # fmt: skip
    assert [len(each["at"]) for each in found["repeated"]] == [2]
    assert cli.json("report", demo_path())["corrections"][2]["verdict"] == "earlier_session"
    assert cli.json("why", demo_path(), "#127")["verdict"] == "earlier_session"
    assert cli.json("why", demo_path(), "#98")["told"][0]["message"] == 1
    shown = cli.text("why", demo_path(), "#107")
    assert shown.index("Old migrations are frozen") < shown.index("after #71") < shown.index("Lost in compaction")


@pytest.mark.parametrize(
    ("opening", "summary", "verdict"),
    [
        (RULE, None, "in_prompt"),
        (RULE, "The user said never to amend a commit.", "in_prompt"),
        (RULE, "Tax is next.", "compacted"),
        (RULE, "Amended the commit.", "compacted"),
        ("Always write prices in cents.", None, "not_found"),
    ],
)
def test_the_verdict_is_the_same_for_a_complaint_its_action_and_a_file(
    cli, store, begin, logs, opening, summary, verdict
):
    work = begin()
    work.turn(opening)
    if summary:
        work.compact(summary)
    at = amending(work, "Please don't amend commits.")
    [listed] = cli.json("corrections", path := logs(work))["corrections"]
    assert (listed["message"], listed["action"], listed["verdict"]) == (at, at - 3, verdict)
    for position in (at, at - 3, at - 2):
        found = cli.json("why", path, f"#{position}")
        assert (found["message"], found["action"], found["verdict"]) == (position, at - 3, verdict)
        assert found["complete"] is False
    assert facts_of_file(path).remarks == remarks_of(history_of_ledger(imported(store, path)[1]))


@pytest.mark.parametrize(
    ("rule", "call", "complaint"),
    [
        ("Use pnpm, not npm.", {"command": "npm install left-pad"}, "why are you using npm?"),
        ("Always use uv for packages, never pip.", {"command": "pip install httpx"}, "no, we use uv here"),
        ("Open pull requests as drafts.", {"command": "gh pr create --fill"}, "That PR should have been a draft."),
        ("Do not commit until I tell you to.", {"command": "git commit -m tax"}, "I didn't ask you to commit"),
        ("File issues in Linear, not on GitHub.", {"command": "gh issue create"}, "no, put it in linear, not github"),
        ("Never touch vendor/.", {"file_path": "vendor/x.go", "new_string": "y"}, "what did you just do? revert that"),
        ("Don't use console.log.", {"file_path": "a.ts", "new_string": "console.log(1)"}, "no, drop the console call"),
    ],
)
def test_a_short_rule_explains_a_short_complaint_and_other_rules_do_not(begin, logs, rule, call, complaint):
    others = "Always run the tests. Do not add comments unless I ask. Never edit the generated client."
    for opening, verdict in ((f"{others} {rule}", "in_prompt"), (others, "not_found")):
        (work := begin()).turn(opening)
        work.user("Fix the rounding.")
        work.tool("Bash" if "command" in call else "Edit", "ok", **call)
        work.reply(text("The rounding is fixed."))
        work.turn(complaint)
        [found] = facts_of_file(logs(work)).remarks.corrections
        assert (found.action, found.verdict, found.decisive and found.decisive.statement.text) == (
            4, verdict, rule if verdict == "in_prompt" else None,
        )  # fmt: skip


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("use pnpm instead of npm", "we use pnpm in this repo", 1),
        ("no emojis in the description please", "don't use emojis", 1),
        ("run the e2e tests", "run the e2e tests again", 0),
        ("add tests for the login form", "add tests for the login form", 0),
        ("bump the version and release", "bump version", 0),
        ("make sure the tests pass", "make sure all tests pass", 0),
        ("use option 2", "use option 2", 0),
        ("let's do TDD here", "could we first write a test for it?", 1),
        ("don't commit yet", "I didn't ask you to commit", 1),
        ("don't commit yet", "don't commit .env", 0),
        ("the hook does not push.", "it does not push, why?", 0),
        ("use a subagent for the review", "don't use a subagent for this", 0),
        ("log a linear issue for that", "link the PR to the issue in linear", 0),
    ],
)
def test_a_wish_recurs_in_other_words_and_a_routine_command_is_none(cli, begin, logs, first, second, count):
    works = [begin(0), begin(1)]
    works[0].turn(first), works[1].turn(second)
    assert len(cli.json("corrections", logs(*works).parent)["repeated"]) == count


def test_the_line_for_a_habit_asks_for_that_habit():
    lines = [line.format("Linear" if line.endswith("{}.") else "push") for line in _HABITS]
    assert [habits_in(line) for line in lines] == [[line] for line in lines]


@pytest.mark.parametrize(
    ("earlier", "last", "complaint", "evidence"),
    [
        ("The cart shows no tax.", "yes", "It's still broken.", "The cart shows no tax."),
        ("Highlight empty fields.", "yes", "That doesn't work", "Highlight empty fields."),
        ("Rebase on main.", "Hello there, friend.", "no, we need to rebase on main", "Rebase on main."),
        ("Let's do TDD.", "Add the tax.", "No, write the test first.", "Let's do TDD."),
        ("log a linear issue", "Add the tax.", "No, not this change on this branch. Can we log a linear issue?", None),
        ("Add the tax.", "List the git commits.", "No, I mean the git hooks.", None),
        ("The flag comes from the wrapper script.", "Go on.", "No, drop the wrapper script flag.", None),
        ("Do not commit.", "Add the tax.", "what?? revert that", None),
    ],
)
def test_the_evidence_is_a_wish_that_the_objection_repeats(begin, logs, earlier, last, complaint, evidence):
    (work := begin()).turn(earlier)
    work.user(last)
    work.tool("Edit", "Done.", file_path="commits.go", old_string="a", new_string="b")
    work.turn(complaint)
    [found] = facts_of_file(logs(work)).remarks.corrections
    assert (found.decisive and found.decisive.statement.text) == evidence


@pytest.mark.parametrize(
    ("complaint", "action", "shown"),
    [
        ("No, revert that.", 4, "Edit cart.py"),
        ("Why did you commit?", 6, 'git commit -m "Round"'),
        ("You said provider retries every failed payment twice!!", 2, RETRIES),
        ("No, refunds are not rounded.", 8, "Refunds are rounded too."),
    ],
)
def test_the_action_is_what_is_quoted_or_named_or_else_the_last_change(begin, logs, complaint, action, shown):
    (work := begin()).user("What happens on a failure?")
    work.reply(text(f"I looked. {RETRIES}"))
    work.user("Fix the cents.")
    work.tool("Edit", "Done.", file_path="cart.py", old_string="a", new_string="b")
    work.tool("Bash", "ok", command='git add cart.py && git commit -m "Round"')
    work.reply(text("All tests pass. Refunds are rounded too."))
    work.turn(complaint)
    [found] = facts_of_file(logs(work)).remarks.corrections
    assert (found.action, found.deed.text) == (action, shown)


def test_what_a_report_takes_to_be_in_the_prompt_is_there(store):
    ledger = imported(store, demo_path())[1]
    history, seen = history_of_ledger(ledger), set()
    for position, _ in history.typed[1:]:
        found = explain(history, position)
        prompt = Prompt.before(ledger, found.action)
        for each in found.told:
            seen.add(is_there := bool(prompt.holder(each.statement.text)))
            assert is_there == (each.presence.state == "verbatim")
    assert seen == {True, False}


def test_a_file_name_with_one_word_of_a_rule_does_not_break_it(cli, begin, logs):
    (work := begin()).user("Don't commit the testing docs.")
    work.tool("Edit", "Done.", file_path="commit_hooks.go", old_string="a", new_string="testing")
    assert cli.json("why", logs(work), 2)["verdict"] == "not_found"


def test_a_pin_after_the_action_does_not_change_the_past(store, begin, logs):
    work = begin()
    work.turn(RULE)
    work.compact("Tax is next.")
    at = amending(work)
    ledger = imported(store, logs(work))[1]
    steering.pin(Session(ledger), ledger.entry(1))
    assert answers.why(ledger, at).verdict == "compacted"


def test_a_wish_of_a_later_session_or_another_project_explains_nothing(cli, begin, logs, tmp_path):
    later, elsewhere, work = begin(9), begin(1, tmp_path / "blog"), begin(5)
    later.turn(RULE), elsewhere.turn(RULE)
    at = amending(work)
    path = logs(later, elsewhere, work)
    assert cli.json("why", path, at)["verdict"] == "not_found"
    (earlier := begin(2)).turn(RULE)
    logs(earlier)
    found = cli.json("why", path, at)
    assert (found["verdict"], found["told"][0]["in_prompt"]) == ("earlier_session", False)
    assert found["told"][0]["session"].endswith("s2.jsonl")
    # What `why` read of the other logs is too little for a report on them.
    assert all(each["calls"] for each in cli.json("report", path.parent)["sessions"])


@pytest.mark.parametrize(("day", "verdict", "in_prompt"), [(-1, "in_prompt", True), (1, "not_found", None)])
def test_a_memory_file_that_the_log_lacks_counts_if_it_is_older(cli, begin, logs, shop, day, verdict, in_prompt):
    (shop / "CLAUDE.md").write_text(f"# Git\n\n- {RULE}\n")
    os.utime(shop / "CLAUDE.md", (BEGINNING + day * DAY,) * 2)
    at = amending(work := begin())
    found = cli.json("why", logs(work), at)
    assert (found["verdict"], found["told"][0]["source"], found["told"][0]["in_prompt"]) == (
        verdict,
        "memory_file",
        in_prompt,
    )


def test_a_memory_file_that_only_describes_the_subject_is_not_blamed(cli, begin, logs, shop):
    (shop / "CLAUDE.md").write_text("## Commit trailers\n\n- `trailers.go` - Commit trailer parsing\n")
    os.utime(shop / "CLAUDE.md", (BEGINNING - DAY,) * 2)
    at = amending(work := begin(), "No, the commit trailer is wrong.")
    assert cli.json("why", logs(work), at)["verdict"] == "not_found"


def test_a_skill_and_what_says_otherwise_are_quoted(cli, begin, logs):
    work = begin()
    work.turn("Amend commits freely, to keep the log short.")
    work.tool("Skill", "Launching skill: git", skill="git")
    work.user(f"Base directory for this skill: /s/git\n\n{'Read the status. ' * 20}\n{RULE}", isMeta=True)
    at = amending(work, "The skill is clear. Why did you amend the commit?")
    shown = cli.text("why", logs(work), at)
    assert "The skill git, in the prompt" in shown and "Against it" in shown and "Amend commits freely" in shown


@pytest.mark.parametrize(
    ("typed", "reply", "count"),
    [
        ("hmm, couldn't we just reuse the helper?", "You're right, that is simpler.", 1),
        ("why did you delete the fixture?", "Sorry, restoring it.", 1),
        ("Great. Now add a test for the tax.", "Adding it.", 0),
        ("No problem. What does the agent print next?", "It prints the total.", 0),
        ("```\nError: still wrong, do not revert\n  at x.js:1\n```", "Looking.", 0),
    ],
)
def test_polite_questions_are_corrections_and_new_tasks_are_not(begin, logs, typed, reply, count):
    work = begin()
    work.turn("No, that is wrong, I said so.")  # Nothing had been done yet.
    work.user(typed)
    work.reply(text(reply))
    assert len(facts_of_file(logs(work)).remarks.corrections) == count


def test_a_dismissed_correction_stays_away_as_its_log_grows(cli, begin, logs):
    at = amending(work := begin())
    cli.text("why", path := logs(work), at, "--dismiss")
    second = amending(work, "You amended it again!!")
    assert [each["message"] for each in cli.json("report", logs(work))["corrections"]] == [second]
    assert "did not type" in cli.failure("why", path, at - 1, "--dismiss")


def test_a_dismissal_is_kept_in_a_store_that_was_not_there_yet(cli, begin, logs, tmp_path):
    cli.db = str(tmp_path / "new.db")
    at = amending(work := begin())
    cli.text("why", path := logs(work), at, "--dismiss")
    assert not cli.json("corrections", path)["corrections"]


def test_a_dismissal_is_exported_and_forgotten_with_its_session(store, begin, logs, shop, tmp_path):
    at = amending(work := begin())
    ledger = imported(store, logs(work))[1]
    answers.dismiss(ledger, answers.why(ledger, at))
    with closing(Store(tmp_path / "other.db")) as other:
        assert not answers.corrections_in(native.restore(other, map(json.loads, native.export_lines(ledger))))
    for line in ("Kept.", "Taken out."):
        fixes.apply(store, answers.memory_line(ledger, line))
    (shop / "CLAUDE.md").write_text("- Kept.\n")
    assert not verify(store)
    forget(store, [ledger])
    assert not corrections.dismissed(store) and list(map(corrections.line_of, corrections.fixes(store))) == ["- Kept."]
    store.execute("INSERT INTO dismissed VALUES (99, 'a')"), store.execute("UPDATE fixes SET time = 'noon'")
    assert len(verify(store)) == 2


def test_a_wish_repeated_in_worktrees_is_written_on_consent_and_then_watched(cli, begin, logs, shop, tmp_path):
    (tree := tmp_path / "second").mkdir()
    (tree / ".git").write_text(f"gitdir: {shop}/.git/worktrees/second\n")
    works = [begin(0), begin(1, tree), begin(2, tmp_path / "blog")]
    for work, wish in zip(
        works, ["please open a draft PR", "push, raise a draft PR for it", "open a draft PR"], strict=True
    ):
        work.turn("commit and push"), work.turn(wish)
    folder = logs(*works).parent
    [repeated] = cli.json("corrections", folder)["repeated"]
    assert len(repeated["at"]) == 2
    (shop / "CLAUDE.md").write_bytes(b"# Shop\r\nBe brief.")
    refused = cli("corrections", folder, "--fix")
    assert refused.exit_code == 1 and "+- Open pull requests as drafts." in refused.stderr
    assert (shop / "CLAUDE.md").read_bytes() == b"# Shop\r\nBe brief."
    cli.text("corrections", folder, "--fix", "--yes")
    assert (shop / "CLAUDE.md").read_bytes() == b"# Shop\r\nBe brief.\r\n- Open pull requests as drafts.\r\n"

    (after := Work("after", str(shop), time.time() + DAY)).turn("Fix the tax.")
    logs(after)
    assert "has not come up in 1 session since" in " ".join(cli.text("report", folder).split())
    after.turn("make it a draft PR")
    found = cli.json("report", logs(after).parent)
    assert not found["repeated"] and [each["text"] for each in found["fixes"][0]["came_back"]] == ["make it a draft PR"]


def test_a_rule_broken_twice_and_a_call_refused_often_get_ask_rules(cli, begin, logs, shop):
    works = [begin(0), begin(1)]
    for work in works:
        work.turn(RULE)
        amending(work)
        refuse(work, "git add . && git push origin main"), refuse(work, "git -C /srv push")
    settings = shop / ".claude" / "settings.local.json"
    settings.parent.mkdir()
    settings.write_text('{"permissions": {"allow": ["Bash(ls)"]}}')
    found = cli.json("corrections", logs(*works).parent, "--fix", "--yes")
    assert [each["wish"] for each in found["broken"] + found["refused"]] == [RULE, "git push"]
    assert json.loads(settings.read_text())["permissions"] == {
        "allow": ["Bash(ls)"], "ask": ["Bash(git push:*)", "Bash(git commit --amend:*)"],
    }  # fmt: skip
    (after := Work("after", str(shop), time.time() + DAY)).turn(RULE)
    amending(after)
    shown = cli.text("report", logs(after).parent)
    assert "It came back" in shown and "widen the rule" in shown and "+ Bash(" not in shown


def test_a_report_tells_of_a_broken_rule_once_and_offers_to_ask_before_the_banned_program(cli, begin, logs):
    works = [begin(0), begin(1)]
    for work in works:
        work.user("Use pnpm, not npm.")
        work.tool("Bash", "ok", command="npm install left-pad")
        work.turn("why are you using npm?")
    shown = cli.text("report", logs(*works).parent)
    assert shown.count("why are you using npm?") == 2 and "+ Bash(npm:*)" in shown


def test_a_rule_about_a_path_names_its_folder_and_a_link_is_not_followed(cli, begin, logs, shop, tmp_path):
    work = begin()
    work.turn("Never edit the migrations.")
    work.tool("Edit", "Done.", file_path=f"{shop}/db/migrations/7.sql", old_string="a", new_string="b")
    path = logs(work)
    assert "Edit(/db/migrations/**)" in cli.text("why", path, 3)
    (tmp_path / "other").mkdir()
    (shop / ".claude").symlink_to(tmp_path / "other")
    assert "leads out of the project" in cli("why", path, 3, "--fix", "--yes").stderr
    assert not list((tmp_path / "other").iterdir())


@pytest.mark.parametrize(
    ("own", "users", "after"),
    [
        ({}, {}, {"bash": {"git push *": "ask"}}),
        ("allow", {}, {"*": "allow", "bash": {"git push *": "ask"}}),
        ({"bash": {"git push *": "allow", "*": "allow"}}, {}, {"bash": {"*": "allow", "git push *": "ask"}}),
        ({"bash": {"git push --force *": "deny"}}, {}, None),
        ({}, {"bash": "ask"}, None),
    ],
)
def test_a_rule_for_opencode_comes_last_and_weakens_no_other(store, shop, tmp_path, monkeypatch, own, users, after):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "opencode").mkdir()
    (tmp_path / "opencode" / "opencode.jsonc").write_text(f"// Mine\n{json.dumps({'permission': users})}")
    (file := shop / "opencode.json").write_text(json.dumps({"permission": own}))
    fix = Project(str(shop), str(shop), "opencode").rule_for(Target("command", "git push"))
    with nullcontext() if after else pytest.raises(BadInput, match="would clash"):
        fixes.apply(store, fix)
    assert json.dumps(json.loads(file.read_text())["permission"]) == json.dumps(after or own)
    assert list(map(corrections.line_of, corrections.fixes(store))) == ["git push *"] * bool(after)


def test_a_shared_report_has_none_of_the_words(cli, begin, logs):
    works = [begin(0), begin(1)]
    for work in works:
        work.turn(RULE)
        amending(work)
    shown = cli.text("report", logs(*works).parent, "--markdown", "-")
    assert "What recurs" in shown and "Likely corrections" in shown and "amend" not in shown.lower()


def test_a_model_judges_only_after_consent_and_is_sent_no_secret(cli, begin, logs):
    amending(work := begin())
    work.turn("The key is ghp_" + "a1B2" * 9)
    path = logs(work)
    with Server(lambda request: "[2]") as server:
        refused = cli("corrections", path, "--model", "claude-haiku-4-5")
        assert refused.exit_code == 1 and COMPLAINT in refused.stderr and "$" in refused.stderr and not server.requests
        found = cli.json("corrections", path, "--model", "claude-haiku-4-5", "--yes")
    assert [each["message"] for each in found["corrections"]] == [7]
    assert COMPLAINT in server.requests[0].text and "a1B2a1B2" not in server.requests[0].text


def test_what_cannot_be_asked_gets_a_plain_error(cli):
    assert "has 128" in cli.failure("why", demo_path(), "#900")
    assert "done nothing before #1" in cli.failure("why", demo_path(), "#1")
    assert cli.json("why", demo_path(), "#44", "--about", "ISO dates")["told"][0]["message"] == 39


def test_worktrees_that_are_gone_are_known_by_their_paths():
    alike = [
        "/w/cli",
        "/w/cli/.worktrees/1",
        "/w/cli/.claude/worktrees/x",
        "/w/cli.worktrees/a",
        "/h/worktrees/cli/b/c",
    ]
    found = projects_of([*alike, "/h/.codex/worktrees/3fa2/cli", "/w/web"])
    assert len(set(found.values())) == 2 and found["/w/web"] == "/w/web"
