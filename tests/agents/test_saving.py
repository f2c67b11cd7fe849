"""A restored object must go on exactly as the one that was saved."""

import collections
import copy
import dataclasses
import enum
import io
import itertools
import json
import random
import threading
import types

import numpy as np
import pytest
import torch
from torch import nn

from agents.global_randomness import GlobalRandomness
from agents.saving import CannotSave, Saver

Pair = collections.namedtuple("Pair", "left right")


class Mode(enum.Enum):
    EARLY, LATE = 1, 2


@dataclasses.dataclass(frozen=True, slots=True)
class Note:
    step: int
    loss: torch.Tensor


class Everything:
    """Each attribute has an effect on what `step` returns."""

    def __init__(self):
        self.net = self.best = self.network()
        self.begin()
        self.numpy, self.legacy = np.random.default_rng(), np.random.RandomState(1)
        self.python, self.torch = random.Random(2), torch.Generator().manual_seed(3)
        self.tree = np.zeros(8)
        self.leaves, self.mirror = self.tree[4:], torch.from_numpy(self.tree)
        self.recent, self.counts = collections.deque(maxlen=3), collections.defaultdict(list)
        self.misc = types.SimpleNamespace(mode=Mode.EARLY, seen=set(), span=slice(1, 3), kind=torch.float32)
        self.slots, self.row = np.zeros(3, object), torch.from_numpy(np.zeros(2)[None])
        self.first, self.second = nn.Parameter(torch.zeros(2)), nn.Parameter(torch.zeros(2))
        self.second.data = self.first.data
        self.normed = [nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2)) for _ in range(2)]
        self.history, self.steps, self.squash, self.unset = [], 0, torch.tanh, None

    def network(self):
        calls = 0

        def louder(module, inputs, output):
            nonlocal calls
            calls += 1
            return output * (1 + calls / 10)

        net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.2), nn.LazyLinear(1))
        net[0].register_forward_hook(louder)
        net[0].weight.register_hook(lambda gradient: gradient / 2)
        return net

    def begin(self):
        self.optimizer = torch.optim.Adam(self.net.parameters(), 0.1)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: 1 / (1 + step))

    def step(self):
        self.steps += 1
        noise = self.numpy.random() + self.legacy.randn() + self.python.gauss(0, 1)
        noise += np.random.randn() + random.random()  # noqa: NPY002
        loss = (self.squash(self.net(torch.randn(5, 3, generator=self.torch))) - noise).square().mean()
        loss.backward()
        if self.steps % 2 == 0:  # so that gradients wait across a save
            self.optimizer.step(), self.schedule.step(), self.optimizer.zero_grad()
        if self.steps == 4:
            self.net, self.misc.mode = self.network(), Mode.LATE
            self.net(torch.ones(2, 3))
            self.begin()
            self.best, self.late = copy.deepcopy(self.best[1]), torch.optim.SGD([self.net[0].bias], 0.1)
            del self.unset
        if self.steps > 4:
            self.late.step()
        if self.steps % 3 == 0:  # The two share their numbers at first, then do not, and then do again.
            self.second.data = self.first.data if self.steps == 6 else self.first.data.clone()
            self.normed[1] = nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2))
        self.first.data += self.normed[1](torch.ones(2)).detach()
        self.row += noise
        self.slots[self.steps % 3] = torch.distributions.Normal(noise, 1.0)
        self.leaves += np.float32(loss.item())
        self.recent.append(Pair(np.float16(noise), torch.tensor([noise]).bfloat16()))
        self.history.append(Note(self.steps, loss))
        self.counts[self.steps % 3, "a"].append(np.zeros((0, 2)))
        self.misc.seen.add(self.steps)
        lengths = {key: len(each) for key, each in self.counts.items()}
        losses = [note.loss.item() for note in self.history]
        shared = self.first.tolist(), self.second.tolist(), self.row, self.slots
        return repr((shared, self.mirror, self.recent, lengths, self.misc, losses, hasattr(self, "unset")))


def made(seed):
    randomness = GlobalRandomness(seed)
    with randomness:
        subject = Everything()
    return subject, randomness, Saver([subject, randomness], "Mine")


def stepped(subject, randomness):
    with randomness:
        return subject.step()


def test_an_object_that_is_saved_and_restored_at_every_step_goes_on_as_an_unbroken_one():
    unbroken, broken = made(0), made(0)
    for _ in range(9):
        assert stepped(*broken[:2]) == stepped(*unbroken[:2])
        state, broken = broken[2].state(), made(1)
        broken[2].restore(state)


def test_reading_is_undone_and_in_eval_mode_however_late_and_deep():
    dropout, steps = nn.Dropout(), list(range(1000))
    subject = types.SimpleNamespace(parts=collections.deque([{"deep": dropout}]), mean=0.0, steps=steps)
    saver = Saver(subject, "Mine")
    for change in (0, 0, 1, 1, 0, 1):
        saver.may_have_changed()
        with saver.undoing():
            assert not dropout.training
            subject.mean += change
        assert (subject.mean, subject.steps, dropout.training) == (0, list(range(1000)), True)


def test_a_runs_random_state_is_its_own():
    def draws():
        return torch.rand(1).item(), np.random.rand(), random.random()  # noqa: NPY002

    def outside(between):
        torch.manual_seed(0), np.random.seed(0), random.seed(0)  # noqa: NPY002
        between()
        return draws()

    def inside(seed):
        with GlobalRandomness(seed):
            return *draws(), np.random.default_rng().random()

    assert outside(lambda: inside(0)) == outside(lambda: None)
    assert inside(0) == inside(0) and not set(inside(0)) & set(inside(1))


@pytest.mark.parametrize(
    "make",
    [
        threading.Lock,
        itertools.count,
        lambda: iter([1]),
        lambda: (each for each in "ab"),
        lambda: lambda: 1,
        lambda: torch.eye(2).to_sparse(),
        lambda: io.StringIO(),
        lambda: [].append,
    ],
)
def test_what_cannot_be_saved_is_named(make):
    subject = types.SimpleNamespace(parts={"odd": [1, make()]})
    with pytest.raises(CannotSave, match=r"Mine.parts\['odd'\]\[1\] cannot be saved"):
        Saver(subject, "Mine").state()


@pytest.mark.parametrize(
    "node",
    [["named", "posix:system"], ["call", "builtins:list"], ["object", "subprocess:Popen", {}, [], None]],
)
def test_a_tree_cannot_name_other_code(node):
    saver = Saver(types.SimpleNamespace(a=1), "Mine")
    state = saver.state()
    tree = json.loads(state["tree"].tobytes())
    tree[2]["a"] = node
    with pytest.raises(ValueError, match=node[1]):
        saver.restore(state | {"tree": np.frombuffer(json.dumps(tree).encode(), np.uint8)})


def test_some_runs_of_a_population_restore_a_smaller_one():
    def saver(runs, twin=None):
        subject = types.SimpleNamespace(runs=runs, weights=torch.zeros(runs, 2), quantiles=torch.zeros(3))
        return Saver(subject, "Mine", runs=runs, twin=twin)

    whole, part = saver(3, twin=saver(4)), saver(2, twin=saver(3))
    whole.subject.weights += torch.arange(3)[:, None]
    whole.subject.quantiles += torch.arange(3)  # as long as the runs are many, but not theirs
    whole.subject.later = np.arange(3) * 10
    state = whole.state()
    part.restore(state | {"by_run": state["by_run"][[2, 0]]})
    assert part.subject.weights.tolist() == [[2, 2], [0, 0]] and part.subject.later.tolist() == [20, 0]
    assert part.subject.quantiles.tolist() == [0, 1, 2] and part.subject.runs == 2


def test_what_was_on_a_gpu_is_restored_on_the_cpu_and_leaves_the_callers_random_state_alone():
    def saver():
        subject = types.SimpleNamespace(name="cpu", device=torch.device("cpu"), label="")
        subject.randomness = GlobalRandomness(1)
        return Saver(subject, "Mine")

    saved, loaded = saver(), saver()
    vars(saved.subject).update(name="cuda:1", device=torch.device("cuda:1"), label="cuda")
    expected = torch.rand(3, generator=copy.deepcopy(saved.subject.randomness.torch[0]))
    saved.subject.randomness.torch.append(torch.Generator())
    state = saved.state()
    second_on_gpu = b'["cuda",'.join(state["tree"].tobytes().rsplit(b'["cpu",', 1))
    loaded.restore(state | {"tree": np.frombuffer(second_on_gpu, np.uint8)})

    before = torch.get_rng_state()
    with loaded.subject.randomness:
        assert torch.equal(torch.rand(3), expected)
    assert torch.equal(torch.get_rng_state(), before)
    assert (loaded.subject.name, loaded.subject.device.type, loaded.subject.label) == ("cpu", "cpu", "cuda")
