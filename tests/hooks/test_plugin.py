import json
import shutil
import subprocess
from pathlib import Path

import pytest

from lcm_tui.analysis.costs import Tally, spending
from lcm_tui.analysis.findings.review import review
from lcm_tui.analysis.report.facts import facts_of_file
from lcm_tui.engine.prompt.dag import find_item
from lcm_tui.hooks import preparing
from lcm_tui.hooks.plan import Plan
from lcm_tui.store.database import Store
from lcm_tui.text.composed import leaves_in, without_repeats
from tests.support.commands import Cli
from tests.support.hooks import PATIENT, RULE, PluginAgent, claude_log, command

FACTS = ["The port is 8123.", "Caching was ruled out.", "The bug is in the parser."]


@pytest.fixture
def agent(store, tmp_path):
    return PluginAgent(store, tmp_path)


def texts(leaves):
    return [leaf.text for leaf in leaves]


def test_each_summary_is_a_leaf_under_the_exact_text_in_any_store(agent, tmp_path):
    *_, text = [agent.compact(fact) for fact in FACTS]
    assert [text.count(each) for each in (*FACTS, RULE, "file_0.py")] == [1] * 5
    view, leaves = agent.view(), agent.leaves()
    assert text in view.summaries[0].text
    assert [(leaf.depth, leaf.first, leaf.last) for leaf in leaves] == [(0, 1, 4), (0, 5, 8), (0, 9, 12)]
    assert [find_item(view.ledger, leaf.id) for leaf in leaves_in(text)] == leaves and texts(leaves) == FACTS
    assert agent.leaves(Store(tmp_path / "other.db")) == leaves


def test_nothing_is_repeated_if_the_model_copies_all_that_it_saw(agent):
    seen = agent.compact(FACTS[0])
    text = agent.compact(f'{seen}\n- {FACTS[1]} {FACTS[0]}\nThey said "{RULE}"')
    assert texts(leaves_in(text)) == [FACTS[0], f'- {FACTS[1]}\nThey said "[the user\'s words in #1]"']


def test_code_and_a_task_that_has_moved_on_are_no_repeats():
    summary = "## Done\n- Rename the tokenizer\n## Files\n```\nreturn tokens[1:]\n```"
    assert without_repeats(summary, ["## Pending\n- Rename the tokenizer\nreturn tokens[1:]"]) == summary


def test_pis_lists_of_files_keep_their_tags_and_a_file_that_is_now_changed():
    earlier = "<read-files>\nsrc/parser.py\n</read-files>\n<modified-files>\nsrc/lexer.py\n</modified-files>"
    summary = "<read-files>\nREADME.md\n</read-files>\n<modified-files>\nsrc/parser.py\n</modified-files>"
    assert without_repeats(summary, [earlier]) == summary


def test_the_clients_own_summary_is_kept_and_so_is_one_that_we_could_not_finish(agent):
    agent.given(f"{FACTS[0]} {RULE}")
    plan = agent.plan()
    agent.given(plan["before"] + f"{FACTS[1]}\n</lcm_summary>\n<lcm_summary> More." + plan["after"])
    text = agent.compact(FACTS[2])
    assert [text.count(each) for each in (*FACTS, RULE, "More.")] == [1] * 5 and "being continued" not in text
    assert text.count("</lcm_summary>") == len(agent.leaves()) == 3


def test_strikes_rules_pins_and_edits_take_effect_at_the_next_compaction(agent, tmp_path):
    agent.compact(FACTS[0])
    agent.compact("They want us to Fix the build. It is red.")
    cli, id = Cli(agent.store), agent.view().ledger.id
    cli.text("words", id, "--strike", "Fix the build")
    cli.text("words", id, "--rule", "Ask before you push.")
    cli.text("pin", id, "#3")
    agent.edit(agent.leaves()[0], "The port is 9000.")
    agent.compact(FACTS[2])
    text = agent.compact("Nothing happened.")
    wanted = {"Fix the build": 0, "8123": 0, "9000": 1, "Ask before you push.": 1, "call_0_0 is done": 1, "is red": 1}
    assert {each: text.count(each) for each in wanted} == wanted
    assert agent.leaves(Store(tmp_path / "other.db")) == agent.leaves()


@pytest.mark.parametrize("keeps_markup", [True, False])
def test_an_edit_of_the_whole_text_lasts(agent, keeps_markup):
    agent.compact(FACTS[0])
    agent.compact(FACTS[1])
    [top] = agent.view().summaries
    agent.edit(top, top.text.replace("8123", "9000") if keeps_markup else f"It is 9000. {FACTS[1]}")
    agent.compact(FACTS[2])
    text = agent.compact("Nothing happened.")
    assert [text.count(each) for each in ("9000", *FACTS)] == [1, 0, 1, 1] and len(agent.leaves()) == 3 + keeps_markup


def test_the_oldest_leaves_are_condensed_only_when_they_outgrow_their_room(agent, monkeypatch):
    monkeypatch.setattr(preparing, "_MOST_LEAF_TOKENS", 16)
    for fact in FACTS:
        assert not agent.plan()["condense"]
        agent.compact(fact)
    question = agent.plan()["condense"]
    assert [fact in question for fact in FACTS] == [True, True, False]
    assert Plan.from_json(agent.plan()).condensed("<summary>Cut o").to_condense == 2
    text = agent.compact("Fourth.", "<summary>Both.</summary>")
    view, leaves = agent.view(), agent.leaves()
    assert texts(leaves) == ["Both.", FACTS[2], "Fourth."] and texts(view.dag.below(leaves[0])) == FACTS[:2]
    assert find_item(view.ledger, leaves_in(text)[0].id) == leaves[0]

    monkeypatch.setattr(preparing, "_MOST_LEAF_TOKENS", 1000)
    agent.edit(view.dag.below(leaves[0])[0], "The port is 9000.")
    assert "9000" in agent.compact("Fifth.") and len(agent.leaves()) == 5

    monkeypatch.setattr(preparing, "_MOST_LEAF_TOKENS", 8)
    assert not agent.plan()["keeps_earlier"]
    agent.compact(f"All of it. {FACTS[2]}")
    [whole] = agent.leaves()
    assert FACTS[2] in whole.text and len(whole.children) == 5


def test_words_that_stay_in_the_prompt_are_not_quoted(agent):
    claude_log(agent.log, ["Now the parser."])
    text = Plan.from_json(agent.plan()).without_quotes_of(["Now the parser."]).text("Work.")
    assert RULE in text and "parser" not in text


_CLAUDE_CODE = """
import { spawnSync } from "node:child_process";
import { register } from "./compaction.mjs";
const [program, log, failing] = JSON.parse(process.argv[2]);
const run = async (_, { stdin }) => {
  if (JSON.parse(stdin).step === failing) throw new Error("timed out");
  return spawnSync(program[0], program.slice(1), { input: stdin, encoding: "utf8" });
};
const session = { info: async () => ({ transcriptPath: log }), messages: async () => [{ uuid: "u9" }], model() {} };
const $ = { session, process: { run }, env: { set() {} }, ui: { toast() {} } };
const hooks = {};
register((name, ...rest) => (hooks[name] = rest.at(-1)));
const text = "This session is being continued from before.\\n\\nSummary:\\nThe port is 8123. And more.";
let told;
await hooks["session.compact"]($, {}, async (e) => ((told = e.instructions ?? ""), { messages: [{ text }] }));
const row = hooks["session.append"]($, { message: { role: "user", content: [{ type: "text", text }] } }, (e) => e);
console.log(JSON.stringify([told, row.message.content[0].text]));
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize(("failing", "facts", "rules"), [("", 1, 1), ("prepare", 1, 0), ("finish", 2, 1)])
def test_claude_codes_plugin_steers_only_with_all_that_it_will_add_in_hand(agent, tmp_path, failing, facts, rules):
    agent.compact(FACTS[0])
    Cli(agent.store).text("install", "claude-code", "--yes")
    shutil.copy(Path.home() / ".claude/skills/lcm-tui/hooks/compaction.js", tmp_path / "compaction.mjs")
    (tmp_path / "client.mjs").write_text(_CLAUDE_CODE)
    given = json.dumps([command(agent.store.path, before=PATIENT), str(agent.log), failing])
    told, text = json.loads(subprocess.check_output(["node", tmp_path / "client.mjs", given]))
    assert ("only what happened after" in told, text.count(FACTS[0]), text.count(RULE)) == (bool(rules), facts, rules)
    assert text.startswith("This session is being continued") and "And more." in text


@pytest.mark.parametrize("answer", ["<summary>Both.</summary>", "<summary>Cut o"])
def test_a_total_says_that_it_lacks_the_call_to_condense(agent, monkeypatch, answer):
    def caveats():
        ledger = agent.view().ledger
        from_file = Tally.sum(quarter.tally for quarter in facts_of_file(agent.log).sums.quarters)
        totals = [from_file, review(ledger).total, spending(ledger).total]
        return ["call to condense" in " ".join(total.caveats) for total in totals]

    monkeypatch.setattr(preparing, "_MOST_LEAF_TOKENS", 16)
    for fact in FACTS:
        agent.compact(fact)
    assert not any(caveats())
    agent.compact("Fourth.", answer)
    assert all(caveats()) and "call to condense" in " ".join(Cli(agent.store).text("report", agent.log).split())
