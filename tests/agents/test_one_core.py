import scipy.linalg  # noqa: F401  It brings a BLAS of its own, beside NumPy's.
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from agents.one_core import one_core


def threads():
    return {torch.get_num_threads()} | {
        each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"
    }


def test_arithmetic_has_one_thread_inside_and_as_many_as_before_afterwards():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    with threadpool_limits(2, "blas"):
        with one_core(uses_torch=True):
            assert threads() == {1}
        assert threads() == {2}
    torch.set_num_threads(before)
