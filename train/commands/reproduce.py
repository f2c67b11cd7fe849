"""`robot-nav reproduce`: train a study, write its report, and end with its verdicts or ranking."""

import argparse
from pathlib import Path

from agents.options import Option
from train.commands._flags import add_flags, read_flags
from train.config.options import PLACE
from train.studies.catalogue import STUDIES

_FLAGS = {
    "out": Option(str, "the study's folder (default: runs/STUDY)"),
    "study": Option("paper", "what to run", choices=tuple(STUDIES)),
    "quick": Option(False, "the same report from fewer runs"),
    "seeds": Option(int, "how many seeds (default: the study's own number)", low=1, high=10_000),
    "workers": PLACE["workers"],
    "scheduler": PLACE["scheduler"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The same command continues an interrupted study, and without --quick completes a quick one."
    )
    add_flags(parser, _FLAGS)


def main(args: argparse.Namespace) -> None:
    flags = read_flags(args, _FLAGS)
    folder = Path(flags["out"] or f"runs/{flags['study']}").expanduser()

    from train.running import pools
    from train.studies.reporting import write_report
    from train.studies.running import SizedStudy
    from train.views.report.outcome import print_outcome

    study = SizedStudy.of(flags["study"], flags["quick"], flags["seeds"])
    with pools.kept(flags["workers"] or pools.cores()):
        study.train(folder, workers=flags["workers"], scheduler=flags["scheduler"])
        page, path = write_report([folder], workers=flags["workers"])
    print_outcome(page, path)
