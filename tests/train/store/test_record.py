"""A population's archive."""

import io
from types import SimpleNamespace

import numpy as np

from train.store import record


def test_one_hot_steps_are_stored_small_and_numpy_reads_them_back():
    rng = np.random.default_rng(0)
    state = {"learner/rows": np.eye(50, dtype=np.float32)[rng.integers(50, size=20_000)], "time": np.array(7)}
    archive = record.pack(SimpleNamespace(key="a", gammas=[0.9], seeds=[0]), state)
    assert len(archive) < state["learner/rows"].nbytes / 10
    with np.load(io.BytesIO(archive), allow_pickle=False) as saved:
        for name, array in state.items():
            np.testing.assert_array_equal(saved[name], array, strict=True)
