"""A worker that breaks says why."""

import os
import signal
import sys
import types

import pytest

from train.errors import UserError
from train.running import pools


def call_in_a_worker(function, *arguments):
    with pools.local(2) as lanes:
        return lanes()[0].submit(function, *arguments).result()


def test_a_class_that_a_worker_cannot_import_is_refused_by_the_name_of_its_module(monkeypatch):
    module = types.ModuleType("only_here")
    exec("class Mine: pass", vars(module))
    monkeypatch.setitem(sys.modules, "only_here", module)
    with pytest.raises(UserError, match=r"\(ModuleNotFoundError: No module named 'only_here'\)"):
        call_in_a_worker(module.Mine)


@pytest.mark.parametrize(
    ("ending", "message"),
    [(signal.SIGKILL, "perhaps out of memory"), (signal.SIGTERM, "crashed, with SIGTERM")],
)
def test_only_a_kill_is_put_down_to_memory(ending, message):
    with pytest.raises(UserError, match=message):
        call_in_a_worker(lambda: os.kill(os.getpid(), ending))


def test_a_kept_pool_lends_the_same_workers_to_each_sweep_and_then_ends():
    with pools.kept(3):
        with pools.local(2) as first:
            lent = first()
        with pools.local(8) as second:
            assert len(lent) == 2 and len(second()) == 3 and second()[:2] == lent
            assert lent[0].submit(abs, -1).result() == 1
    with pools.local(2) as afterwards:
        assert not set(afterwards()) & set(lent)
