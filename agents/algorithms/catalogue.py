"""The algorithms that we ship, and the options of all algorithms. Reading it does not load torch."""

import math
from dataclasses import replace

from agents.approximators.network.networks import Networks
from agents.options import COMMON, OF_TARGETS, UNIFORM_REPLAY, Option, Search
from agents.presets import PRESETS

ALGORITHMS = {
    "ddpg": "agents.algorithms.ddpg:DDPG",
    "td3": "agents.algorithms.td3:TD3",
    "sac": "agents.algorithms.sac:SAC",
    "redq": "agents.algorithms.redq:REDQ",
    "qr-dqn": "agents.algorithms.qr_dqn:QRDQN",
    "cql": "agents.algorithms.cql:CQL",
    "iql": "agents.algorithms.iql:IQL",
    "td3-bc": "agents.algorithms.td3_bc:TD3BC",
    "sb3-ddpg": "agents.algorithms.sb3_actor_critics:StableDDPG",
    "sb3-td3": "agents.algorithms.sb3_actor_critics:StableTD3",
    "sb3-sac": "agents.algorithms.sb3_actor_critics:StableSAC",
    "sb3-dqn": "agents.algorithms.sb3:StableDQN",
}
"""Where each class is. The keyword parameters of these classes are declared in `OF_ALGORITHMS`."""
OF_ALGORITHMS = {
    **{name: Networks.options[name] for name in ("hidden", "depth", "learning_rate", "target_every")},
    "activation": replace(Networks.options["activation"], choices=("sigmoid", "sine", "relu", "tanh")),
    **{name: Networks.options[name] for name in ("layer_norm", "anneal_steps")},
    "output": replace(Networks.options["output"], choices=("unscaled", "adaptive")),
    "bounded": OF_TARGETS["bounded"],
    "polyak": Option(
        0.005,
        "share of the way that a target network moves towards its network at each update",
        low=1e-9,
        high=1,
        search=Search(0.001, 0.05),
    ),
    "critics": Option(2, "critics in a run of an actor-critic", low=1, high=64, cure=True),
    "combine": Option(
        "min", "how the critics' values become one", choices=("min", "mean", "median", "max"), cure=True
    ),
    "policy_delay": Option(2, "updates of the critics for each one of td3's actor", low=1, cure=True),
    "target_noise": Option(0.2, "standard deviation of the noise on td3's next action", cure=True),
    "target_noise_clip": Option(0.5, "the largest size of that noise"),
    "entropy_weight": Option(
        0.1, "α, the weight of a soft agent's entropy bonus, at the start", low=1e-9, search=Search(0.001, 1)
    ),
    "learn_entropy_weight": Option(True, "let α adapt, so that the policy's entropy meets its target"),
    "target_entropy": Option(-1.0, "that target, for each number of an action", low=-20, high=math.log(2)),
    "quantiles": Option(16, "quantiles of the return that qr-dqn learns for each action", low=1, high=1000),
    "conservatism": Option(
        1.0, "α, how hard cql lowers the actions that the data lack", cure=True, search=Search(0.01, 10)
    ),
    "expectile": Option(
        0.7, "τ of iql: at 0.5 V is the mean of Q over the data's actions, and near 1 their max", high=1
    ),
    "advantage_weight": Option(
        3.0, "β, how strongly iql's actor prefers the data's better actions", search=Search(0.5, 100)
    ),
    "value_weight": Option(
        2.5, "α, the weight of Q beside imitation for td3-bc's actor", search=Search(0.1, 30)
    ),
    "subset": Option(2, "critics drawn at random for each of redq's targets", low=1, high=64, cure=True),
}


def _as_in_dqn(*names: str) -> dict[str, Option]:
    """With `dqn`'s values as defaults, so that a new algorithm differs from it only where it means to."""
    declared = {**COMMON, **UNIFORM_REPLAY}
    return {
        name: replace(declared[name], default=PRESETS["dqn"].get(name, declared[name].default))
        for name in names
    }


# What `Agent`'s own `act` and `observe` follow.
USUAL = {
    **_as_in_dqn("batch_size", "updates", "learn_every", "memory", "oracle"),
    "warmup": Option(0, "steps at the start on which an algorithm acts at random, and does not learn"),
}
OF_DISCRETE = _as_in_dqn("exploration", "epsilon", "temperature", "explore_episodes", "explore_steps")
OF_DISCRETE["exploration"] = replace(OF_DISCRETE["exploration"], choices=("epsilon", "boltzmann"))
OF_CONTINUOUS = {
    "action_noise": Option(
        0.1,
        "standard deviation of the noise on continuous actions, which run from -1 to 1",
        search=Search(0.03, 1),
    ),
}
