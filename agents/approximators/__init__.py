"""Function approximators. Each is imported when first used, since networks bring torch with them."""

from agents.approximators.base import Approximator

APPROXIMATORS = {
    "instance": "agents.approximators.instance:Instances",
    "tabular": "agents.approximators.tabular:Table",
    "network": "agents.approximators.network:Networks",
}

__all__ = ["APPROXIMATORS", "Approximator"]
