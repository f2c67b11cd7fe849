"""What the benchmark found, in sentences computed from the standings."""

import math
from collections.abc import Sequence

from train.analysis import summary
from train.formatting import counted, listed, pretty, show, with_interval
from train.studies.cures.score import WHOLE_RANGE
from train.studies.cures.standings import Standing, ranked, relative_cost

_MOST_NAMES = 5


def findings(standings: Sequence[Standing]) -> list[str]:
    order = ranked(standings)
    best_first = [standing for _, standing in order]
    published = [each for each in best_first if each.entry.kind == "published"]
    featured = [each for each in best_first if each.name == "robust" or each.entry.kind == "yours"]
    sentences = [_winner(order)]
    if published and published[0] is not best_first[0]:
        sentences.append(f"The best published cure is {published[0].name}, with {_worst(published[0])}.")
    sentences += [_against_plain(each, published) for each in standings if each.entry.kind == "plain"]
    sentences += [_featured(each, published[0], standings) for each in featured if published]
    return [*sentences, *_overshoot(published)]


def _worst(standing: Standing) -> str:
    return with_interval(*standing.worst)


def _names(standings: Sequence[Standing]) -> str:
    names = [each.name for each in standings]
    if len(names) > _MOST_NAMES + 1:
        names[_MOST_NAMES:] = [counted(len(names) - _MOST_NAMES, "other")]
    return listed(names)


def _winner(order: Sequence[tuple[int, Standing]]) -> str:
    (_, best), *others = order
    tied = [standing for rank, standing in others if rank == 1]
    sentence = f"The lowest worst case is that of {best.name}: {_worst(best)}, on {best.worst_case}."
    if math.isnan(best.worst.low):
        return f"{sentence} One seed gives no interval, so no order is established."
    if not tied:
        return f"{sentence} The intervals separate it from the next best, {others[0][1].name}."
    if len(tied) == len(others):
        return f"{sentence} It ties with every other entry."
    overlapping = sum(not best.beats(standing) for _, standing in others)
    return (
        f"{sentence} It shares the first rank with {_names(tied)}. Its interval overlaps {overlapping} of the "
        f"other {len(others)}."
    )


def _against_plain(plain: Standing, published: Sequence[Standing]) -> str:
    case, cures = plain.worst_case, [each for each in published if each.entry.agent == plain.entry.agent]
    sentence = (
        f"Plain {plain.name} is worst on {case}: {_worst(plain)}, with a policy loss of "
        f"{pretty(case.policy_loss)} and a bias of {pretty(case.bias, signed=True)}."
    )
    if blown_up := int(summary.blown_up_runs(case.curve).sum()):
        sentence += (
            f" There {counted(blown_up, 'run')} blew up, and a run's bias is cut off at ±{show(WHOLE_RANGE)}."
        )
    if not cures:
        return sentence
    better, worse = sum(each.beats(plain) for each in cures), sum(plain.beats(each) for each in cures)
    return (
        f"{sentence} Of its {counted(len(cures), 'published cure')}, the intervals show {better or 'none'} to be "
        f"better, and {worse or 'none'} to be worse. The lowest is {cures[0].entry.cure}, {_worst(cures[0])}."
    )


def _featured(standing: Standing, rival: Standing, everyone: Sequence[Standing]) -> str:
    biases = [case.bias for case in standing.cases if not math.isnan(case.bias)]
    apart = "separate" if standing.beats(rival) or rival.beats(standing) else "do not separate"
    cost, unit = relative_cost(standing, everyone)
    sentence = (
        f"{'Our' if standing.entry.kind == 'ours' else 'Your'} {standing.name} has {_worst(standing)}, which is "
        f"{pretty(standing.worst.mean / rival.worst.mean)} times the best published cure's; the intervals {apart} them."
    )
    if biases:
        low, high = (pretty(end(biases), 3, signed=True) for end in (min, max))
        sentence += f" Over the tasks and γ, its mean bias runs from {low} to {high}."
    return sentence + (
        "" if math.isnan(cost) else f" It costs {pretty(cost, 1)} times as much as plain {unit}."
    )


def _overshoot(published: Sequence[Standing]) -> list[str]:
    below = [each for each in published if each.worst_case.bias < 0]
    if len(published) < 2 or not below:
        return []
    return [
        f"Values can also be too low. For {len(below)} of the {len(published)} published cures, the mean bias "
        f"in the worst case is negative: {_names(sorted(below, key=lambda each: each.worst_case.bias))}."
    ]
