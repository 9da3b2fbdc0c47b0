"""`why`, `corrections` and `rerun`: what made the model do something that the person did not want."""

import math
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from lcm_tui.cli import flags, output
from lcm_tui.cli.commands.report import filters, gathered_report
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.settings import PROVIDERS, Settings
from lcm_tui.core.strings import compact_number, counted

if TYPE_CHECKING:
    from lcm_tui.analysis.why.fixes import Fix
    from lcm_tui.analysis.why.recurring import SessionRemarks

_yes = click.option("--yes", is_flag=True, help="Do not ask first.")


def _position(text: str) -> int:
    if not re.fullmatch(r"#?[0-9]{1,18}", text):
        raise ValueError(f"{text[:40]!r} is not a message's number, such as '#12'.")
    return int(text.removeprefix("#"))


@command("why")
@flags.source
@click.argument("message", type=_position, metavar="'#N'")
@click.option("--about", default="", metavar="TEXT", help="The subject, in your own words.")
@click.option("--fix", is_flag=True, help="Write the line or the rule that it offers, after showing the diff.")
@click.option("--dismiss", is_flag=True, help="This was no correction: never list it again.")
@_yes
def why(invocation: Invocation, source: str, message: int, about: str, fix: bool, dismiss: bool, yes: bool) -> None:
    """Say why the agent did that: what it had been told, and whether it could see it.

    N is your complaint, or a reply or tool call that you did not like.

    JSON: `{message, action, verdict, complete, told: [{source, session, message, text, in_prompt, convincing}]}`
    """
    from lcm_tui.analysis.why import answers
    from lcm_tui.present import why as present

    if fix and dismiss:
        raise click.UsageError("Give either --fix or --dismiss.")
    invocation.only_reads = not (fix or dismiss)
    ledger = invocation.source(source)
    with output.progress("Reading the project's other sessions") as progress:
        found = answers.why(ledger, message, about, progress)
    if dismiss:
        if message <= found.action or not ledger.message(ledger.entry(message)).typed:
            raise BadInput(f"You did not type #{message}, so it is no correction; name one that `corrections` lists.")
        answers.dismiss(ledger, found)
        invocation.report(present.as_json(found), lambda: [[f"#{message} will not be listed as a correction again."]])
        return
    if fix and not found.fix:
        raise BadInput("There is no line or rule to write for this; give the line with --about TEXT.")
    opening = f"`lcm-tui open {ledger.id} --at '#{found.action}'` shows that moment's prompt"
    writing = "; add --fix here to write the change" * bool(found.fix and found.fix.can_be_written)
    invocation.answer(present.as_json(found), lambda: present.document(found), "" if fix else f"{opening}{writing}.")
    if fix and found.fix:
        _offer(invocation, found.fix, yes)


@command("corrections")
@flags.sources
@filters
@click.option("--fix", is_flag=True, help="Go through what recurs, and write each line or rule that you accept.")
@click.option("--model", metavar="M", help="Let this model, or PROVIDER:MODEL, judge which messages are corrections.")
@_yes
def corrections(
    invocation: Invocation,
    names: Sequence[str],
    since: float | None,
    project: str | None,
    fix: bool,
    model: str | None,
    yes: bool,
) -> None:
    """Find where you corrected the agent, and what keeps recurring.

    With no argument it covers every session on disk. It imports nothing.

    JSON: `{corrections: [{session, message, text, action, verdict, told}], repeated: [{wish, at: [{session, message,
    text}]}], broken, refused, fixes}`
    """
    from lcm_tui.analysis.why import answers
    from lcm_tui.analysis.why.recurring import patterns_in
    from lcm_tui.present import why as present
    from lcm_tui.present.privacy import Privacy

    provider = Settings(**invocation.settings({})).provider
    store = invocation.store if fix else invocation.store_or_empty()
    report = gathered_report(invocation, names, since, project)
    sessions = answers.sessions_of(store, report)
    if model:
        sessions = _judged(invocation, sessions, since or 0, provider, model, yes)
    with output.progress("Reading the projects' other sessions") as progress:
        others = list(answers.others_of(store, sessions, progress)) if names or since else []
    found = patterns_in(store, [*sessions, *others], since or 0)
    next = "`lcm-tui why SESSION '#N'` gives the evidence for one; with --dismiss it is never listed again."
    invocation.answer(
        present.patterns_json(found, Privacy(has_text=True, is_masked=False)),
        lambda: present.patterns_document(found, len(sessions)),
        next if found.corrections and not fix else "",
    )
    output.warn(*report.warnings)
    fixes = [each.fix for each in found.recurring if each.fix and each.fix.can_be_written] if fix else []
    if fix and not fixes:
        output.note("Nothing that recurs has a fix for a project on this machine, so nothing was written.")
    for each in fixes:
        _offer(invocation, each, yes)


def _judged(
    invocation: Invocation, sessions: list["SessionRemarks"], since: float, provider: str, model: str, yes: bool
) -> list["SessionRemarks"]:
    from lcm_tui.analysis.prices import dollars
    from lcm_tui.analysis.why.judging import INSTRUCTIONS, Judging

    named, _, name = model.partition(":")
    provider, model = (named, name) if named in PROVIDERS and name else (provider, model)
    judging = Judging(invocation.store_or_empty(), sessions, since, provider, model)
    if not yes:
        output.print_lines(([(line, "dim")] for line in [INSTRUCTIONS, *judging.lines]), err=True)
    cost = "at a price that is not known" if judging.cost is None else f"for about {dollars(judging.cost)} at most"
    size = f"{compact_number(judging.tokens)} tokens in {counted(judging.calls, 'call')}"
    output.note(f"This sends {counted(len(judging.lines), 'message')} of yours to {model}: {size}, {cost}.")
    flags.confirm_sending(yes)
    with output.progress("Asking the model") as progress:
        return judging.run(progress)


def _offer(invocation: Invocation, fix: "Fix", yes: bool) -> None:
    from lcm_tui.hooks import fixes

    while diff := fixes.diff(fix):
        styles = {"+": "green", "-": "red"}
        output.print_lines(
            [[], [(str(fix.path), "bold")], *([(line, styles.get(line[:1], "dim"))] for line in diff)], err=True
        )
        if not (yes or sys.stdin.isatty()):
            raise BadInput("Nothing was written; --yes writes without asking.")
        choices = click.Choice(["y", "n", *["edit"] * (not fix.is_rule)])
        answer = "y" if yes else click.prompt("Write it?", "n", type=choices, err=True)
        if answer != "edit":
            if answer == "y":
                fixes.apply(invocation.store, fix)
                output.note("Written. Later reports say whether the complaint comes back.")
            return
        fix = fix.reworded(click.prompt("The line", err=True))
    output.note(f"{fix.path} has it already.")


@command("rerun")
@flags.source
@click.option("--call", metavar="N|'#N'", help="The Nth model call, or the one that wrote that message.")
@click.option("--drop", multiple=True, metavar="PART", help="Leave out '#12', '#12-#20', a summary or a named source.")
@click.option("--unfold", multiple=True, metavar="SUMMARY", help="Send what is under this summary in its place.")
@click.option("--add", multiple=True, metavar="TEXT", help="Add this at the end of the prompt.")
@click.option("--replace", multiple=True, nargs=2, metavar="OLD NEW", help="Replace a text wherever it stands.")
@click.option("--model", default="", metavar="M", help="Ask another model.")
@click.option("--provider", type=click.Choice(["anthropic", "openai", "openai-responses"]), help="Use another API.")
@click.option("--samples", type=click.IntRange(1), default=1, metavar="K", help="Send each request K times.")
@click.option("--match", metavar="REGEX", help="What counts as the behaviour. Default: the same tool and target.")
@click.option("--find", is_flag=True, help="Search for the text without which the behaviour stops.")
@click.option("--max-cost", type=click.FloatRange(0), default=2.0, metavar="USD", help="Never spend more. Default: 2.")
@click.option("--max-calls", type=click.IntRange(1), default=150, metavar="N", help="Never make more. Default: 150.")
@click.option("--yes", is_flag=True, help="Do not ask before sending.")
def rerun(
    invocation: Invocation, source: str, call: str | None, model: str, provider: str | None, yes: bool, **asked: Any
) -> None:
    """Send a past call again with one thing changed, or find the text that caused it.

    It uses your API key or a local server, and runs no tool. Without --call it lists the session's earlier reruns.

    JSON: `{calls, cost, before: {matched, samples}, after: {matched, samples}, replies: [{changed, matched, text}],
    cause: [{message, source, text}], message, original, exact, verdict, stopped}`
    """
    from lcm_tui.analysis.rerun.experiment import Experiment, earlier_results
    from lcm_tui.analysis.rerun.past_call import Changes, PastCall
    from lcm_tui.cli.config import configured
    from lcm_tui.present import rerun as present

    changes = Changes(*(asked.pop(name) for name in ("drop", "unfold", "add", "replace")))
    if not math.isfinite(asked["max_cost"]):
        raise click.UsageError("--max-cost must be a number of dollars.")
    if call is None and (changes or asked["find"] or model):
        raise click.UsageError("Say which call with --call; `lcm-tui calls` lists them.")
    configured()
    ledger = invocation.source(source)
    if call is None:
        results = earlier_results(ledger)
        invocation.answer(map(present.as_json, results), lambda: present.listing(results))
        return
    experiment = Experiment(PastCall.numbered(ledger, call, model, provider or ""), changes, **asked)
    output.note(f"{present.plan(experiment)} {present.inexactness(experiment.result)}".strip())
    flags.confirm_sending(yes)
    with output.progress("Asking the model") as progress:
        result = experiment.run(progress)
    if result.replies or not result.has_failed:
        invocation.answer(present.as_json(result), lambda: present.document(result))
    if result.has_failed:
        raise LcmError(result.stopped)
