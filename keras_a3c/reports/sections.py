"""Words and tabulates what was played. Every statistic comes from `evaluation/`."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

from keras_a3c.console import counted, figure
from keras_a3c.estimates import Estimate
from keras_a3c.evaluation.baseline import (
    Difference,
    compare_numbers,
    describe_baseline,
    describe_faults,
)
from keras_a3c.evaluation.limits import describe_limit, measure_limits
from keras_a3c.evaluation.outcomes import describe_outcomes
from keras_a3c.evaluation.roles import describe_roles, episodes_by_role
from keras_a3c.evaluation.scores import (
    Evaluation,
    as_score,
    describe_cuts,
    describe_lengths,
    describe_repeats,
    describe_shortfalls,
)
from keras_a3c.reports import charts
from keras_a3c.reports.charts import Line
from keras_a3c.reports.parts import Chart, Section, Table
from keras_a3c.reports.playing import Played
from keras_a3c.reports.sweep import Sweep, failure_shares
from keras_a3c.settings.limits import Limits
from keras_a3c.settings.parsers import to_text

_MOST_INPUTS, _MOST_NUMBERS, _MOST_ROLES = 12, 40, 6
_COLUMNS = ("Policy", "Baseline", "Difference", "95% interval")


def by_role(played: Played) -> dict[str, Played]:
    """Splits the episodes of roles that compete. Any others stay together, under ""."""
    if not played.result.roles_compete:
        return {"": played}
    own, its = episodes_by_role(played.episodes), episodes_by_role(played.baseline_episodes)
    return {role: Played(played.result, own[role], its.get(role, [])) for role in own}


def finding(result: Evaluation) -> str:
    """Returns the sentence that a report opens with, after any that says what fell short."""
    assert result.baseline is not None
    clauses = []
    for role, beside in (result.baseline.roles or {"": result.baseline}).items():
        scores = f"{figure(result.roles.get(role, result.mean))} against {figure(beside.mean)}"
        clauses.append(
            f"{f'as {role} ' * bool(role)}{beside.judgement} {beside.name}, scoring {scores}"
        )
    kept = [repr(name) for name, each in result.constraints.items() if each.mean <= each.limit]
    keeps = f" It keeps its limit on {' and '.join(kept)}." if kept else ""
    faults = describe_shortfalls(dataclasses.replace(result, baseline=None))
    episodes = counted(len(result.scores), "fresh episode")
    sentence = f"Over {episodes}, the policy {', and '.join(clauses)}."
    return " ".join(filter(None, [faults, sentence + keeps, describe_faults(result.baseline)]))


def scores(played: Played, at_random: Evaluation | None) -> Section:
    result, baseline = played.result, played.result.baseline
    assert baseline is not None
    paragraphs = [
        "The policy and the baseline played the same seeds, which training never saw.",
        result.opponent and f"The opponent was {result.opponent}.",
        *describe_baseline(baseline).splitlines(),
        result.seats and describe_outcomes(result.seats, result.lengths, str(result.opponent)),
        not result.roles_compete and describe_roles(as_score(result).roles),
        describe_lengths(result) + describe_cuts(as_score(result)),
        result.repeats_after and describe_repeats(result.repeats_after),
    ]
    drawn, rows = [], []
    for role, (_, own, its) in by_role(played).items():
        lines = [
            Line("policy", None, [x.score for x in own], charts.POLICY),
            Line(baseline.name, None, [x.score for x in its], charts.BASELINE),
        ]
        if at_random and not role:
            lines.append(Line("random play", None, at_random.scores, charts.RANDOM))
        caption = f"A dot is an episode{f' as {role}' * bool(role)}, and the bar their mean."
        drawn.append(Chart(caption, charts.strips(lines)))
        for line in lines:
            mean, name = Estimate.of_mean(line.y), f"{line.label}{f' as {role}' * bool(role)}"
            rows.append(
                [
                    name,
                    figure(mean.value),
                    _interval(mean.interval),
                    figure(min(line.y)),
                    figure(max(line.y)),
                ]
            )
    table = Table("", ["", "Mean", "95% interval", "Worst", "Best"], rows)
    return Section("Scores", [str(x) for x in paragraphs if x], drawn, tables=[table])


def numbers(played: Played, limits: Limits) -> Section | None:
    """Compares the numbers in `info`, and shows how both sides stand to each limit."""
    result, tables = played.result, []
    assert result.baseline is not None
    for role, (_, own, its) in by_role(played).items():
        names = dict.fromkeys(name for each in (*own, *its) for name in each.sums)
        sums = [[{x: each.sums.get(x, 0.0) for x in names} for each in side] for side in (own, its)]
        last = result.baseline.roles.get(role, result.baseline).info
        kinds = {
            "Summed over an episode": compare_numbers(*sums),
            "At an episode's last step": last,
        }
        tables += [
            Table(f"{caption}{f', as {role}' * bool(role)}", ["", *_COLUMNS], _rows(compared))
            for caption, compared in kinds.items()
            if compared
        ]
    paragraphs = [f"Policy: {describe_limit(name, x)}" for name, x in result.constraints.items()]
    of_baseline = measure_limits(played.baseline_episodes, limits).items()
    paragraphs += [f"Baseline: {describe_limit(name, each)}" for name, each in of_baseline]
    paragraphs.append(
        "These are the numbers in the environment's info. Read the sum for an amount of each step, "
        "and the last step for a running total. A difference is the policy's mean minus the "
        "baseline's, and * marks one that is clear. Of many numbers, 1 in 20 may be so by chance."
    )
    title = "Limits and other numbers" if limits else "Other numbers"
    return Section(title, paragraphs, tables=tables) if tables or limits else None


def importance(shares_by_role: Mapping[str, Mapping[str, float]]) -> Section:
    drawn = []
    for role, shares in itertools.islice(shares_by_role.items(), _MOST_ROLES):
        shown, others = (
            dict(list(shares.items())[:_MOST_INPUTS]),
            list(shares.values())[_MOST_INPUTS:],
        )
        caption = f"The inputs of {role or 'the policy'}."
        if others:
            caption += f" None of the other {len(others):,} is above {charts.percent(others[0])}."
        drawn.append(Chart(caption, charts.bars(shown)))
    method = (
        "This is permutation importance. One input at a time is shuffled among steps that the "
        "policy played. A bar is how often that changes a choice, or by what share of its range it "
        "moves an amount. It shows what the policy reads, not what causes the score, and inputs "
        "that repeat each other may share the credit."
    )
    return Section("What the actions depend on", [method], drawn)


def weak_spots(sweep: Sweep) -> str:
    """Returns a sentence for the finding, if the policy falls behind under some value."""
    behind = []
    for value, played in zip(sweep.values, sweep.played, strict=True):
        baseline = played.result.baseline
        assert baseline is not None
        if any(
            each.clear and each.difference < 0 for each in baseline.roles.values() or [baseline]
        ):
            behind.append(to_text(value))
    return f" It is clearly worse where {sweep.argument} is {' or '.join(behind)}." * bool(behind)


def robustness(sweep: Sweep) -> Section:
    is_numeric = all(isinstance(x, int | float) and not isinstance(x, bool) for x in sweep.values)
    labels = [to_text(value) for value in sweep.values]
    order = sorted(range(len(labels)), key=lambda i: sweep.values[i] if is_numeric else i)
    x = [sweep.values[i] if is_numeric else labels[i][:12] for i in order]
    splits, drawn, tables, meaning = [by_role(sweep.played[i]) for i in order], [], [], ""
    for role in (role for role in splits[0] if all(role in each for each in splits)):
        pairs = [each[role][1:] for each in splits]
        meaning, shares = failure_shares([side for pair in pairs for side in pair])
        score_lines, failure_lines = [], []
        for side, (name, style) in enumerate(
            [("policy", charts.POLICY), ("baseline", charts.BASELINE)]
        ):
            means = [Estimate.of_mean([each.score for each in pair[side]]) for pair in pairs]
            band = [mean.interval or (mean.value,) * 2 for mean in means]
            score_lines.append(Line(name, x, [mean.value for mean in means], style, band))
            failure_lines.append(Line(name, x, shares[side::2], style))
        suffix = f" as {role}" * bool(role)
        drawn += [
            Chart(
                f"The score{suffix}, with its 95% interval.",
                charts.curves(score_lines, sweep.argument, "Score"),
            ),
            Chart(
                f"The share of failures{suffix}.",
                charts.curves(failure_lines, sweep.argument, "Failures", shares=True),
            ),
        ]
        rows, failures = [], []
        for place, (index, pair) in enumerate(zip(order, pairs, strict=True)):
            gap = Difference.of(*([each.score for each in side] for side in pair))
            rows.append([labels[index], *_cells(gap)])
            failures.append([labels[index], *(f"{x:.0%}" for x in shares[2 * place :][:2])])
        tables.append(Table(f"Scores{suffix}", [sweep.argument, *_COLUMNS], rows))
        tables.append(Table(f"Failures{suffix}", [sweep.argument, *_COLUMNS[:2]], failures))
    paragraph = (
        f"Both played the same seeds under each value of {sweep.argument}. An episode counts as a "
        f"failure if {meaning}. A * marks a clear difference."
    )
    return Section(f"When {sweep.argument} changes", [paragraph], drawn, tables=tables)


def estimate_finding(estimate: Mapping[str, Any]) -> str:
    if estimate.get("policy") is None:
        return "This policy was cloned from a log. It has no score and no estimate."
    if estimate["beats_log"] is None:
        return "The log cannot tell whether this policy is better than the controller behind it."
    verb = "beats" if estimate["beats_log"] else "does not clearly beat"
    return f"By an estimate from the log alone, the policy {verb} the log's controller."


def estimates(estimate: Mapping[str, Any]) -> Section:
    paragraphs = [
        "The policy learned from a log, with no simulator. The estimates come from fitted Q "
        "evaluation, on steps of the log that were held back. They have no interval, and their "
        "size can be far off. They assume that the log holds all that its controller looked at.",
        "Try the policy in a simulator, or under supervision, before relying on it.",
    ]
    if estimate.get("beats_log") is None:
        paragraphs.append(
            "A log that could tell has rewards, and many episodes in which the actions were varied "
            "at random. Until then, the policy is a clone of the controller."
        )
    names = {"policy": "the policy", "log": "the log's controller"}
    rows = [
        [text, figure(estimate[key])]
        for key, text in names.items()
        if estimate.get(key) is not None
    ]
    tables = [Table("", ["", "Estimated return of an episode"], rows)] if rows else []
    return Section("An estimate, and not a score", paragraphs, tables=tables)


def _rows(compared: Mapping[str, Difference]) -> list[list[str]]:
    rows = [[name, *_cells(each)] for name, each in sorted(compared.items())]
    if (more := len(rows) - _MOST_NUMBERS) > 0:
        rows[_MOST_NUMBERS:] = [[f"and {more:,} more", *[""] * len(_COLUMNS)]]
    return rows


def _cells(gap: Difference) -> list[str]:
    signed = "+" * (gap.difference > 0) + figure(gap.difference) + " *" * gap.clear
    return [figure(gap.policy), figure(gap.baseline), signed, _interval(gap.interval)]


def _interval(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(figure, interval)) if interval else "no spread"
