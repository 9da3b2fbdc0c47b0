"""`rerun`: a past call, sent again with one thing changed."""

import math
from typing import Any

import click

from lcm_tui.cli import flags, output
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import LcmError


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
