"""A rerun's plan and result, in words and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime

from lcm_tui.analysis.prices import dollars
from lcm_tui.analysis.rerun.ablation import CHANCE, Rate, chance_of, is_rarer
from lcm_tui.analysis.rerun.experiment import Experiment, Result, Sample
from lcm_tui.core.strings import counted
from lcm_tui.present import document as doc
from lcm_tui.present.document import Advice, Block, Document, Moment, Paragraph, Quotation, Quoted, Section, Styled

_REPLIES_SHOWN = 3
_REPLY_WIDTH = 400


def plan(experiment: Experiment) -> str:
    """What the person agrees to."""
    result, most = experiment.result, experiment.most_cost
    calls = ("up to " if result.is_search else "") + counted(experiment.most_calls, "call")
    cost = f"It costs at most {dollars(most)}" if most is not None else "We know no price for that model"
    return f"This sends the prompt to {experiment.host}: {calls} to {result.model}. {cost}. No tool is run."


def inexactness(result: Result) -> str:
    return f"The rerun is not exact: {'; '.join(result.inexact)}." if result.inexact else ""


def verdict(result: Result) -> str:
    before, after = result.before, result.after
    if not before.samples:
        return "No reply came."
    if not result.behaviour:
        return "The original called no tool, so there is nothing to count. Read the replies, or give `--match`."
    if not result.recurs:
        return f"It does not recur often enough to search by: {_share(before)} times with nothing changed."
    if result.is_search and not result.cause:
        ending = "The search did not finish" if result.stopped else "No single part of the prompt explains it"
        lead = f" So far it points to {result.lead}, unconfirmed." if result.stopped and result.lead else ""
        return f"{ending}.{lead} It came {_share(before)} times with nothing changed."
    if not after.samples:
        return f"It came {_share(before)} times with nothing changed."
    counts = f"{_share(before)} before, {_share(after)} after."
    if not (before.matched or after.matched):
        return f"{counts} It did not recur, so this says nothing of the change; try more `--samples`, or `--match`."
    if not (is_rarer(before, after) or is_rarer(after, before)):
        return f"{counts} It still comes with the change."
    if chance_of(before, after) > CHANCE:
        return f"{counts} That could be chance; more `--samples` would tell."
    return f"{counts} That is unlikely to be chance."


def has_worked(result: Result) -> bool:
    return is_rarer(result.before, result.after) and chance_of(result.before, result.after) <= CHANCE


def document(result: Result) -> Document:
    spent = doc.joined([counted(result.calls, "call"), dollars(result.cost) if result.cost is not None else ""])
    return Document(f"Rerun of #{result.position}", list(_blocks(result)), [Quoted(result.model, 60), " · ", spent])


def _blocks(result: Result) -> Iterator[Block]:
    if result.behaviour:
        yield doc.aside(["Counting: ", Quoted(result.behaviour)])
    yield Paragraph(Styled(verdict(result), "good" if has_worked(result) else "bold"))
    for cause in result.cause:
        where: doc.Text = [
            "It stops without this, in " if cause is result.cause[0] else "and this, in ",
            Quoted(cause.source),
            f" #{cause.message}" if cause.message else "",
        ]
        yield Quotation(where, Quoted(cause.text, 1000), Moment(position=cause.message or 0, find=cause.text[:200]))
    yield from (Paragraph(Styled(Quoted(text, 500), "warn")) for text in (result.stopped, inexactness(result)) if text)
    original = Quoted(result.original or "(no reply)", _REPLY_WIDTH)
    yield Section("The original", [Quotation(f"#{result.position}", original, Moment(position=result.position))])
    for is_changed, title in [(False, "Unchanged"), (True, "Without it" if result.cause else "Changed")]:
        if replies := [each for each in result.replies if each.is_changed == is_changed]:
            yield Section(title, list(_replies(replies, bool(result.behaviour))))
    if result.cause and result.cause[0].source.startswith("memory file"):
        yield Advice("Reword that line of the file; `--replace OLD NEW` tries a wording first.")
    elif result.cause and result.cause[0].message:
        yield Advice(
            f"In a built-in or managed agent, `lcm-tui drop SESSION '#{result.cause[0].message}'` takes it out."
        )
    elif result.changes.add and has_worked(result):
        yield Advice("Keep it: add it to the memory file, or with `lcm-tui words SESSION --rule TEXT`.")
    elif result.before.matched and not (result.is_search or result.changes):
        yield Advice("`--find` searches for the text that causes it.")


def _replies(replies: Sequence[Sample], is_counted: bool) -> Iterator[Block]:
    """The commonest of those that did it and of those that did not."""
    shown = Counter(replies).most_common()
    firsts = {sample.matched: (sample, count) for sample, count in reversed(shown)}
    chosen = list(dict.fromkeys([*firsts.values(), *shown]))[:_REPLIES_SHOWN]
    for sample, count in chosen:
        did = Styled("did it", "bad") if sample.matched else Styled("did not", "good")
        label = [did if is_counted else "reply", f"{count} times" if count > 1 else "", "cut off" * sample.is_cut]
        yield Quotation(doc.joined(label), Quoted(sample.text or "(nothing)", _REPLY_WIDTH))
    if more := len(replies) - sum(count for _, count in chosen):
        yield doc.aside(f"`--json` has {more:,} more.")


def listing(results: Sequence[Result]) -> Document:
    rows = [
        doc.TableRow(
            [f"{datetime.fromtimestamp(each.time):%d %b %H:%M}", f"#{each.position}", _tried(each), verdict(each)]
        )
        for each in results
    ]
    table = doc.Table(["when", "reply", "change", "result"], rows) if rows else Paragraph("There are none yet.")
    return Document("Reruns", [table, Advice("`--call N` or `--call '#12'` sends a call again.")])


def _tried(result: Result) -> Quoted:
    changes = [f"{name} {value}" for name, values in asdict(result.changes).items() for value in values]
    return Quoted(", ".join(changes) or ("find" if result.is_search else "none"), 40)


def _share(rate: Rate) -> str:
    return f"{rate.matched} of {rate.samples}"


def as_json(result: Result) -> dict[str, object]:
    return {
        "calls": result.calls,
        "cost": result.cost,
        "before": asdict(result.before),
        "after": asdict(result.after),
        "replies": [
            {"changed": each.is_changed, "matched": each.matched, "text": each.text} for each in result.replies
        ],
        "cause": [asdict(cause) for cause in result.cause],
        "message": result.position,
        "original": result.original,
        "exact": not result.inexact,
        "verdict": verdict(result),
        "stopped": result.stopped or None,
    }
