"""Networks as an approximator: the built-in stacks of layers, or a torch module of the user's."""

import contextlib
import functools
import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from agents.approximators.base import Approximator
from agents.approximators.network.adaptive import AdaptiveScale
from agents.approximators.network.architecture import FLOOR, Architecture, output_scales
from agents.approximators.network.engine import Engine, Fitting
from agents.approximators.shared_options import LAYOUT, PESSIMISM, STEP_SIZE, TARGET_EVERY, step_size_schedule
from agents.arrays import Array, State
from agents.fused.memory import Batch
from agents.learner import Problem
from agents.options import Option, Search, Settings, keyword_options

_FITTING = {
    **STEP_SIZE,
    "optimizer": Option("adam", "plain gradient descent (sgd), or Adam", choices=("sgd", "adam")),
    "momentum": Option(0.0, "momentum of gradient descent", high=0.9999, needs=("optimizer", "sgd")),
    "loss": Option("squared", "the loss on an error; huber is linear beyond 1", choices=("squared", "huber")),
    "target_every": TARGET_EVERY,
    "pessimism": PESSIMISM,
    "layout": LAYOUT,
}


def _outputs(settings: Settings, problem: Problem) -> int:
    """Of one head: the network for one action, or for all of them."""
    return problem.actions if settings.layout == "joint" else 1


def _usual_inputs(problem: Problem) -> Array:
    """Of observations from all over their range, and the same for every run."""
    stream, shape = np.random.default_rng(0), (128, len(problem.low))
    observations = stream.uniform(problem.low, problem.high, shape).astype(np.float32)
    return problem.features(observations.round() if problem.discrete_observations else observations)


class Networks(Approximator):
    """The built-in stacks. On the CPU the fused kernel trains them, and torch is never loaded."""

    options: ClassVar[dict[str, Option]] = {
        "hidden": Option(16, "hidden units in each layer of each network", low=1, high=1 << 16),
        "depth": Option(1, "hidden layers", low=1, high=8),
        "activation": Option("sigmoid", "hidden units", choices=("sigmoid", "sine", "rbf", "relu", "tanh")),
        "output": Option(
            "sigmoid",
            "output unit, stretched over the task's range of values; but unscaled is not, and adaptive follows the "
            "mean and spread of the targets",
            choices=("sigmoid", "sine", "rbf", "tanh", "linear", "unscaled", "adaptive"),
        ),
        "init_scale": Option(
            1.0, "steepness of the hidden units at the start", low=1e-3, high=100, search=Search(0.3, 8)
        ),
        "layer_norm": Option(False, "normalise hidden layers before their activation", cure=True),
        **_FITTING,
    }
    abilities = frozenset({"steps", "owners", "shared", "copies"})
    fused: ClassVar[bool] = True

    @classmethod
    def check(cls, settings: Settings) -> None:
        if settings.get("layer_norm") and settings.activation == "rbf":
            raise ValueError("layer_norm would erase the centres and widths of rbf units")
        if settings.get("layer_norm") and settings.hidden < 2:
            raise ValueError("layer_norm needs at least 2 hidden units")

    @classmethod
    def try_out(cls, settings: Settings, problem: Problem) -> None:
        """Raise a ValueError if the network cannot learn as a population."""

    @classmethod
    def uses_torch(cls, settings: Settings, device: str = "cpu") -> bool:
        return device != "cpu"

    @classmethod
    def size(cls, settings: Settings, problem: Problem) -> float:
        hidden, outputs = settings.hidden, _outputs(settings, problem)
        return float(hidden * (problem.n_features + (settings.depth - 1) * hidden + outputs))

    @classmethod
    def bytes_needed(cls, settings: Settings, problem: Problem, steps: float) -> float:
        return 48 * cls.size(settings, problem) * (problem.actions // _outputs(settings, problem))

    @classmethod
    def search_changes(cls, settings: Settings) -> dict[str, Search | None]:
        changes: dict[str, Search | None] = {}
        if settings.get("optimizer") == "sgd":
            changes["learning_rate"] = Search(1e-3, 3)
        if settings.get("activation") in ("relu", "tanh"):
            changes["init_scale"] = None  # these keep torch's standard start
        return changes

    def setup(self) -> None:
        problem, settings = self.problem, self.settings
        self.n_inputs, self.n_outputs = problem.n_features, _outputs(settings, problem)
        self.heads = problem.actions // self.n_outputs
        self.fitting = Fitting(
            adam=settings.optimizer == "adam",
            momentum=settings.get("momentum", 0.0),
            loss_limit=1.0 if settings.loss == "huber" else math.inf,
            in_order=settings.replay != "uniform",
            pessimism=settings.pessimism / max(problem.actions - 1, 1),
            scales=output_scales(self._output(), problem),
        )
        self.adaptive = AdaptiveScale(problem.value_scale, self.fitting.scales) if self._adapts else None
        self.engine = self._first_engine()
        self.step_sizes = step_size_schedule(settings, problem.runs)

    @property
    def _adapts(self) -> bool:
        return "output" in self.options and self.settings.output == "adaptive"

    def _output(self) -> str:
        return "unscaled" if self._adapts else str(self.settings.output)

    def _architecture(self) -> Architecture:
        s = self.settings
        return Architecture(
            self.n_inputs, s.hidden, s.depth, self.n_outputs, s.activation, self._output(), s.layer_norm
        )

    def _maker(self) -> Callable[[], Any]:
        """Makes one head as a torch module."""
        from agents.approximators.network.modules import Stack

        return functools.partial(Stack, self._architecture())

    def _first_engine(self) -> Engine:
        shape, scale = (self.estimators, self.heads), self.settings.init_scale
        architecture = self._architecture()
        weights = [architecture.initial(stream, shape, scale) for stream in self.streams]
        if self.adaptive:  # Nothing is known yet of the values' size, so they all start at 0.
            for each, part in itertools.product(weights, ("weight", "bias")):
                each[f"layers.{architecture.depth}.{part}"][:] = 0
        elif architecture.layer_norm:
            inputs = _usual_inputs(self.problem)
            weights = [architecture.with_plain_outputs(each, inputs) for each in weights]
        return self._engine(weights)

    def _engine(self, weights_of_runs: list[State]) -> Engine:
        initial = _stacked(weights_of_runs)
        if self.fused and self.device == "cpu":
            from agents.fused.engine import KernelEngine

            return KernelEngine(self._architecture(), initial, self.fitting, self.n_copies)
        from agents.approximators.network.autograd import AutogradEngine
        from agents.approximators.network.modules import seeded

        return AutogradEngine(
            seeded(self._maker(), 0), self.n_inputs, initial, self.fitting, self.n_copies, self.device
        )

    def predict(self, inputs: Array, live: Array) -> Array:
        return self.engine.predict(inputs, live)

    def predict_next(self, batch: Batch) -> Array:
        return self.engine.predict_next(batch)

    def predict_frozen(self, inputs: Array, live: Array) -> Array:
        return self.engine.predict(inputs, live, frozen=True)

    def predict_copies(self, batch: Batch) -> Array:
        return self.engine.predict_next(batch, frozen=True)

    def rescale(self) -> None:
        columns = FLOOR if self.adaptive else slice(None)
        self.fitting.scales[:, columns] = output_scales(self._output(), self.problem)[:, columns]
        if isinstance(self.engine, Engine):
            self.engine.rescale()

    def keep_copy(self, chosen: Array) -> None:
        self.engine.keep_copy(chosen)

    def fit(self, batch: Batch, targets: Array) -> None:
        if self.adaptive:
            self.engine.change_outputs(self.settings.depth, *self.adaptive.take_in(targets, batch.valid))
        self.engine.fit(batch, targets, self.step_sizes(self.memory))

    def updates(self, passes: Array) -> Array:
        """Steps of the optimiser, for the estimator that has taken most."""
        return np.asarray(self.engine.steps.max(1))

    def frozen_modules(self, run: int) -> list[Any]:
        return [module for age in range(1, self.n_copies + 1) for module in self.modules(run, age)]

    def modules(self, run: int, age: int = 0) -> list[Any]:
        """An `age` from 1 up gives a frozen copy's."""
        from agents.approximators.network.modules import Estimator

        networks, scales = self._networks(run, age), self.fitting.scales[run]
        starts = range(0, len(networks), self.heads)
        return [Estimator(networks[start : start + self.heads], scales) for start in starts]

    def _networks(self, run: int, age: int) -> list[Any]:
        """Copies of a run's networks as torch modules, by estimator and then head."""
        from agents.approximators.network.modules import with_weights

        arrays = self.engine.arrays()
        weights = arrays["weights"]
        if age:  # Tensors that are not trained have no copies.
            first = (age - 1) * self.estimators
            weights = weights | {name: array[:, first:] for name, array in arrays["copies"].items()}
        return [
            with_weights(self._maker(), {name: array[run, *place] for name, array in weights.items()})
            for place in np.ndindex(self.estimators, self.heads)
        ]

    def state(self) -> State:
        return self.engine.state() | (self.adaptive.state() if self.adaptive else {})

    def restore(self, state: State) -> None:
        self.engine.restore(state)
        if self.adaptive:
            self.adaptive.restore(state)
            self.engine.rescale()


class OwnNetworks(Networks):
    """A torch module of the user's, made as `module(inputs, actions, **options)`. Its outputs are the values.

    It is batched if the trial shows that this changes nothing. Otherwise its runs are trained `OneByOne`.
    """

    module: ClassVar[Any]
    engine: Any
    options: ClassVar[dict[str, Option]] = _FITTING
    usual_population = 32
    fused = False

    @classmethod
    def keyword_options(cls) -> dict[str, Option]:
        return keyword_options(cls.module, skip=2)

    @classmethod
    def _maker_for(cls, settings: Settings, problem: Problem) -> Callable[[], Any]:
        keywords = {name: settings[name] for name in cls.keyword_options()}
        return functools.partial(cls.module, problem.n_features, _outputs(settings, problem), **keywords)

    @classmethod
    def check(cls, settings: Settings) -> None:
        """Any options go together. `try_out` tests the module itself."""

    @classmethod
    def try_out(cls, settings: Settings, problem: Problem) -> None:
        from agents.approximators.network import trial

        name, make, inputs = settings.approximator, cls._maker_for(settings, problem), problem.n_features
        trial.try_module(name, make, inputs, _outputs(settings, problem))
        if reason := trial.why_not_batched(make, inputs):
            trial.try_saving(name, make, inputs)
            _tell_once(cls.module, f"{name} {reason}, so its runs are trained one by one, which is slower")

    @classmethod
    def uses_torch(cls, settings: Settings, device: str = "cpu") -> bool:
        return True

    @classmethod
    def size(cls, settings: Settings, problem: Problem) -> float:
        from agents.approximators.network.modules import seeded

        module = seeded(cls._maker_for(settings, problem), 0)
        return float(sum(math.prod(each.shape) for each in module.parameters()))

    def _output(self) -> str:
        return "unscaled"

    def _maker(self) -> Callable[[], Any]:
        return self._maker_for(self.settings, self.problem)

    def _first_engine(self) -> Any:
        from agents.approximators.network.trial import why_not_batched

        shape = self.estimators, self.heads
        self.seeds = np.stack([stream.integers(2**63, size=shape) for stream in self.streams])
        self.is_batched = not why_not_batched(self._maker(), self.n_inputs)
        return self._batched() if self.is_batched else self._one_by_one()

    def _batched(self) -> Engine:
        from agents.approximators.network.modules import seeded, tensors_of

        def first_weights(seed: int) -> State:
            tensors = tensors_of(seeded(self._maker(), seed))
            return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}

        def of_run(seeds: list[list[int]]) -> State:
            return _stacked([_stacked([first_weights(seed) for seed in heads]) for heads in seeds])

        return self._engine([of_run(seeds) for seeds in self.seeds.tolist()])

    def _one_by_one(self) -> Any:
        from agents.approximators.network.one_by_one import OneByOne

        name, actions = self.settings.approximator, self.problem.actions
        return OneByOne(name, self._maker(), self.seeds, actions, self.fitting, self.n_copies, self.device)

    def _networks(self, run: int, age: int) -> list[Any]:
        return super()._networks(run, age) if self.is_batched else list(self.engine.networks(run, age))

    def scoring(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self.is_batched else self.engine.scoring()

    def restore(self, state: State) -> None:
        """Stored runs go on as they began, also where the trial now decides otherwise, so that no curve is a mix."""
        if self.is_batched == ("objects" in state):
            self.is_batched = not self.is_batched
            self.engine = self._batched() if self.is_batched else self._one_by_one()
            if self.is_batched:
                _tell_once(
                    self.module,
                    f"the stored runs of {self.settings.approximator} were batched, and stay so; "
                    "to train it as it is written, choose another --out",
                )
        self.engine.restore(state)


@functools.cache
def _tell_once(module: type, message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _stacked(states: list[State]) -> State:
    return {name: np.stack([state[name] for state in states]) for name in states[0]}


def own_network(module: type) -> type[OwnNetworks]:
    return type(module.__name__, (OwnNetworks,), {"module": module})
