"""Our own training passes the audit, and a changed discount in it does not."""

import pytest

import robot_nav
import train


def audit(options, folder):
    def learn(env, gamma, steps):
        sweep = {"env": env, "gamma": gamma, "steps": steps, "seeds": 1, "out": folder}
        train.run(sweep | {"eval_every": 0, "workers": 1, "tensorboard": False} | options)
        return train.load(folder)

    return robot_nav.audit(learn)


@pytest.mark.parametrize(
    ("options", "faults"),
    [
        ({"agent": "dqn"}, set()),
        ({"agent": "dqn", "td_lambda": 0.5, "pseudo_cost": 0.1}, set()),
        ({"agent": "dqn", "rule": "munchausen", "n_step": 3, "bounded": True}, set()),
        ({"agent": "q-learning", "bins": 2}, set()),
        ({"agent": "q-learning", "bins": 2, "gamma": 0.9}, {"discount"}),
    ],
    ids=str,
)
def test_the_audit_of_an_agent(options, faults, tmp_path):
    report = audit(options, tmp_path)
    assert (report.faults, report.conclusive) == (faults, True)


@pytest.mark.parametrize("options", [{"td_lambda": 0.8}, {"n_step": 8}], ids=str)
def test_long_returns_with_a_target_network_that_is_never_renewed_are_not_accused(options, tmp_path):
    report = audit({"agent": "dqn", "target_every": 10_000} | options, tmp_path)
    assert (report.faults, report.conclusive) == (set(), False)
    assert "Renew its target network" in " ".join(str(report).split())
