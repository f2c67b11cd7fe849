"""Finding a study's own runs in a folder, to which a user may have added others."""

from collections.abc import Mapping
from typing import Any

from train.config.arms import requested
from train.config.request import Config
from train.errors import UserError
from train.store.curve import Curve
from train.store.results import Results


def curves_of(results: Results, sweep: Mapping[str, Any]) -> dict[str, Curve]:
    """The curve of each of the sweep's variants, by the variant's name."""
    curves = {(curve.arm, curve.gamma): curve for curve in results.curves()}
    wanted = requested(Config(**sweep), results.plan.arms)
    if not all((arm, gamma) in curves for arm, (gamma,) in wanted.items()):
        raise UserError(f"{results.path} is part of the classics study, but lacks some of its runs")
    return {arm.title: curves[arm, gamma] for arm, (gamma,) in wanted.items()}
