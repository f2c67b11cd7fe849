"""`robot-nav theory`: the papers' tables, a calculator for γ, the loss bounds and the experiments."""

import argparse
import math
import re
from collections.abc import Callable

from train.errors import UserError, unknown

# Each topic is the function of that name in `_theory_views`, and takes these options.
TOPICS = {
    "tables": (),
    "gamma": ("epsilon", "path_length", "actions"),
    "bounds": ("epsilon", "gamma", "reward_error", "residual"),
    "loss": ("gamma", "size", "seed"),
    "lemma": ("epsilon", "gamma", "actions", "size", "seed"),
    "chain": ("epsilon", "path_length", "actions", "size", "seed"),
}
_OPTIONS = tuple(dict.fromkeys(option for options in TOPICS.values() for option in options))

_EPILOG = """topics:
  tables  Thrun and Schwartz's Tables 1 and 2 (the default)
  gamma   which γ can work, given --epsilon, --path-length and --actions
  bounds  the most a greedy policy can lose, given --epsilon and --gamma
  loss    real losses on solved MDPs, beside those bounds
  lemma   the overestimation of one update, simulated
  chain   failures of noisy Q-learning along a chain, simulated

The options alone are enough for gamma and bounds:
  robot-nav theory --epsilon 0.05 --path-length 10
  robot-nav theory --epsilon 0.05 --gamma 0.9"""
_NEXT_STEPS = """For your own ε and L: robot-nav theory --epsilon 0.05 --path-length 10
For loss bounds and experiments: robot-nav theory --help"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _EPILOG, argparse.RawDescriptionHelpFormatter
    # argparse would take -1e-3 or -inf for an option, and report a missing value instead of a negative one.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf)")
    magnitude = _number("a finite number of at least 0", lambda x: 0 <= x < math.inf)
    discount = _number("between 0 and 1", lambda x: 0 <= x <= 1)
    actions = _number("a whole number of at least 1, or inf", lambda x: x == math.inf or _is_whole(x, 1))
    add = parser.add_argument
    add("topics", nargs="*", metavar="TOPIC", help="what to print; see below")
    add(
        "--epsilon",
        type=magnitude,
        metavar="ε",
        help="half-width of the noise; for bounds, the largest error",
    )
    add("--path-length", type=_whole(1), metavar="L", help="fewest steps to the goal, less one")
    add("--actions", type=actions, metavar="N", help="number of actions, or inf (default: 5)")
    add("--gamma", type=discount, metavar="γ", help="discount factor")
    add("--reward-error", type=magnitude, metavar="α", help="largest error of the payoffs")
    add("--residual", type=magnitude, metavar="δ", help="largest absolute Bellman residual")
    add("--size", type=_whole(2, most=1_000_000), metavar="N", help="draws per result of an experiment")
    add("--seed", type=_whole(0), metavar="N", help="seed of an experiment (default: 0)")


def main(args: argparse.Namespace) -> None:
    given = {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None}
    topics = args.topics or _implied_topics(set(given))
    for topic in topics:
        if topic not in TOPICS:
            raise unknown("topic", topic, TOPICS)
    for option in given:
        users = [topic for topic, options in TOPICS.items() if option in options]
        if not set(users) & set(topics):
            flag = "--" + option.replace("_", "-")
            raise UserError(f"{flag} has no effect on {', '.join(topics)}. It is for: {', '.join(users)}.")

    from rich.console import Console

    from train.commands import _theory_views as views

    parts = []
    try:
        for topic in topics:
            parts += getattr(views, topic)(**{name: given[name] for name in TOPICS[topic] if name in given})
    except ValueError as error:
        raise UserError(str(error)) from error
    if not args.topics and not given:
        parts.append(_NEXT_STEPS)
    console = Console(highlight=False)
    for part in parts:
        console.print(part)
        console.print()


def _implied_topics(given: set[str]) -> list[str]:
    bounds = bool(given & {"gamma", "reward_error", "residual"})
    gamma = bool(given & {"path_length", "actions"}) or ("epsilon" in given and not bounds)
    return [topic for topic, wanted in (("gamma", gamma), ("bounds", bounds)) if wanted] or ["tables"]


def _number(expected: str, allowed: Callable[[float], bool]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            hint = "; write decimals with a point, not a comma" if "," in text else ""
            raise argparse.ArgumentTypeError(f"{text!r} is not a number{hint}") from None
        if not allowed(value):
            raise argparse.ArgumentTypeError(f"must be {expected}, not {text}")
        return value

    return parse


def _whole(least: int, most: float = math.inf) -> Callable[[str], int]:
    span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    parse = _number(f"a whole number {span}", lambda x: _is_whole(x, least) and x <= most)
    return lambda text: int(parse(text))


def _is_whole(value: float, least: int) -> bool:
    return value >= least and value.is_integer()
