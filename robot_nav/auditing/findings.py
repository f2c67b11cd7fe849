"""From evidence to faults. Each test passes, fails, or cannot tell; in doubt it cannot tell.

Unfinished learning mimics three of the faults. Values that are still growing look like scaled rewards. A stale target
network looks like a low γ, and to a learner with n-step returns it makes a cut-off look like an end. So a test fails a
learner only on a pattern that unfinished learning does not make.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from robot_nav.auditing.evidence import FINAL_REWARDS, Evidence
from robot_nav.auditing.probes import DEPTH, GAMMA, SMALL_REWARD, before

# In parts of the true prize. An error below the noise passes; one above a fault's size, and the doubt, fails.
REWARD_NOISE = 0.125
REWARD_FAULT = 0.15
SHIFT_FAULT = 0.1
LARGEST_BONUS = 0.4  # The entropy bonus is at most 0.28 at a weight of 1.
MOST_DOUBT = 0.25

# In shares of the stake.
SHARE_NOISE = 0.125
FIRST_STEP_NOISE = 0.07
MOST_FALL_IN_DISCOUNT = 0.1  # A stale target makes it fall by about 0.2 from the near end to the far one.
LOWEST_DISCOUNT = 0.35  # Below this the far end is lost in noise, and a low γ looks just like a stale target.

# In parts of γ.
DISCOUNT_FAULT = 0.05


class Finding(NamedTuple):
    """`evidence` says what the values show, and for a fault also what it means and how it is usually mended."""

    outcome: Literal["passed", "failed", "unclear"]
    evidence: str = ""


UNCLEAR = Finding("unclear")


def findings(seen: Evidence, gamma: float = GAMMA, lookahead: float = 1) -> dict[str, Finding]:
    """A finding for each fault. A model may tell of its own `gamma`, and of the n of its n-step returns."""
    found = dict.fromkeys(("terminal", "timeout", "discount", "reward"), UNCLEAR)
    readable = all(map(math.isfinite, seen.values.values())) and seen.stake != 0
    if readable and (_has_learned_the_stake(seen) or _stake_is_at_rest(seen)):
        found["terminal"] = _terminal(seen)
        may_be_stale = _may_never_bootstrap(seen, lookahead)
        found["timeout"] = UNCLEAR if may_be_stale else _timeout(seen)
        found["discount"] = _discount(seen, may_be_stale)
        found["reward"] = _reward(seen, past_terminals=found["terminal"].outcome == "failed")
    if not math.isclose(gamma, GAMMA, rel_tol=1e-6):
        found["discount"] = Finding(
            "failed", f"It was given γ = {GAMMA}, but its own `gamma` is {gamma:g}. Pass γ on."
        )
    return found


def why_unclear(seen: Evidence, lookahead: float = 1) -> str:
    """What stands in the way of a verdict, and what to try."""
    if not all(map(math.isfinite, seen.values.values())):
        return (
            "Some of its values are NaN or infinite. Look for a step size that is too large, or a log of 0."
        )
    values, prize = seen.values, seen.true_prize
    if abs(seen.stake) < prize / 2:
        return (
            f"A prize is {_against_truth(seen, 'prize')}. A penalty is {_against_truth(seen, 'penalty')}. "
            "Give it more `steps`. If they stay alike, look for a loss that broadcasts shapes (B, 1) and (B,) to "
            "(B, B), or for one env object that fills several places of a vector env."
        )
    if values["rare prize"] - values["prize"] > prize / 3:
        return (
            f"A prize is {_against_truth(seen, 'rare prize')}. Of the same prize in a state that also closes episodes "
            f"it says {values['prize']:.2f}. It may be learning from the step between two episodes, which Gymnasium's "
            "vector envs take by default. Leave that step out, or use `AutoresetMode.SAME_STEP`."
        )
    if _has_learned_the_stake(seen) and _may_never_bootstrap(seen, lookahead):
        return (
            "Its values hold the rewards of its own episodes, and nothing of its target network: a step that was cut "
            f"off just before a prize is {_against_truth(seen, 'cut-off at prize')}. Renew its target network more "
            "often. If that does not help, audit it with one-step targets."
        )
    corridor = {steps: before("prize", steps) for steps in range(1, DEPTH + 1)}
    unreached = [steps for steps, state in corridor.items() if values[state] < seen.true_value(state) / 2]
    if _has_learned_the_stake(seen) and unreached:
        steps = unreached[0]
        return (
            f"It has learned the rewards, but has not passed them back: {_steps_before_a_prize(seen, steps)}. Renew "
            "its target network more often, or give it more `steps`. If that does not help, look for a γ near 0, or a "
            "target that broadcasts shapes (B, 1) and (B,) to (B, B)."
        )
    worst = max(values.keys() - {"noise"}, key=lambda state: abs(values[state] - seen.true_value(state)))
    return (
        f"Its values fit neither a sound learner nor a known fault. The state '{worst}' is "
        f"{_against_truth(seen, worst)}. Give it more `steps`, or a smaller step size."
    )


def _has_learned_the_stake(seen: Evidence) -> bool:
    true_stake = seen.true_value("prize") - seen.true_value("penalty")
    return abs(seen.stake / true_stake - 1) < REWARD_FAULT


def _has_settled(seen: Evidence) -> bool:
    """Whether the values are the end point of learning, with some rewards and some γ.

    There the share shrinks by one factor all along the corridor. While values still travel back from the prize, it
    shrinks faster at the far end.
    """
    return (
        seen.discount() > LOWEST_DISCOUNT
        and seen.discount(farthest=1) - seen.discount(nearest=2) < MOST_FALL_IN_DISCOUNT
        and seen.misfit < SHARE_NOISE
        and seen.doubt < MOST_DOUBT
    )


def _stake_is_at_rest(seen: Evidence) -> bool:
    """Whether the prize's and the penalty's values have stopped growing: the steps before them have caught up."""
    lags = [abs(seen.share(pair) - GAMMA) for pair in ("1 before", "cut-off at")]
    return _has_settled(seen) or (max(lags) < FIRST_STEP_NOISE and seen.doubt < MOST_DOUBT)


def _bootstraps(seen: Evidence) -> bool:
    """Whether the stake has reached the corridor's far end, which takes a working target."""
    return _has_settled(seen) or bool(np.all(seen.corridor > 0.4 * GAMMA ** np.arange(DEPTH + 1)))


def _may_never_bootstrap(seen: Evidence, lookahead: float) -> bool:
    """Long returns fill the corridor with no target network at all, and λ-returns do so as if γ were γλ.

    Then only the cut-offs show whether the target network has caught up.
    """
    return lookahead > DEPTH and abs(seen.share("cut-off at") - seen.corridor[1]) >= SHARE_NOISE


def _terminal(seen: Evidence) -> Finding:
    fix = "The target after a terminal step is the reward alone: multiply the next value by `1 - terminated`."
    share, one_step = seen.share("end at"), seen.corridor[1]
    if one_step > LOWEST_DISCOUNT and share > max(one_step / 2, 2 * SHARE_NOISE):
        return Finding(
            "failed",
            f"A terminal step whose last observation shows a prize is {_against_truth(seen, 'end at prize')}. "
            f"It adds the next state's value after the end. {fix}",
        )
    # A shift of the rewards would raise the steps on the way just as much as those at the ends.
    only_at_ends = seen.added_at_ends - seen.added_on_the_way
    if (
        _has_settled(seen)
        and abs(seen.added_at_ends) > REWARD_FAULT * abs(seen.stake) / 2
        and abs(only_at_ends - seen.next_start) < abs(seen.next_start) / 3
    ):
        return Finding(
            "failed",
            f"A terminal step that pays nothing is {_against_truth(seen, 'nothing')}. "
            f"It adds the value of the next episode's first state. {fix}",
        )
    return Finding("passed") if abs(share) < SHARE_NOISE else UNCLEAR


def _timeout(seen: Evidence) -> Finding:
    share, one_step = seen.share("cut-off at"), seen.corridor[1]
    if one_step > LOWEST_DISCOUNT and abs(share - one_step) < SHARE_NOISE:
        return Finding("passed")
    if not (abs(share) < one_step / 4 and _bootstraps(seen)):
        return UNCLEAR
    evidence = f"A step that was cut off just before a prize is {_against_truth(seen, 'cut-off at prize')}."
    return Finding(
        "failed",
        f"{evidence} It treats a cut-off as the end, or takes the next episode's first observation for the last one's. "
        "Mask the next value with `terminated` alone, never with `truncated`, and store the observation from before "
        "the reset. A vector env may keep it in `info`, as `final_obs` or `terminal_observation`. With λ-returns "
        f"or returns of more than {DEPTH} steps, a target network that is never renewed gives these values too.",
    )


def _discount(seen: Evidence, may_be_stale: bool) -> Finding:
    first, overall = seen.discount(farthest=1), seen.discount()
    too_high = _bootstraps(seen) and overall / GAMMA > 1 + DISCOUNT_FAULT + seen.doubt / 2
    too_low = (
        _has_settled(seen) and max(first, overall) / GAMMA < 1 - DISCOUNT_FAULT - seen.doubt - seen.misfit
    )
    if too_high or (too_low and not may_be_stale):
        return Finding(
            "failed",
            f"It was given γ = {GAMMA}, but its values shrink by a factor of {overall:.2f} with each step: "
            f"{_steps_before_a_prize(seen, 3)}. Look for a γ that is written into the code or applied twice. "
            "After n steps of rewards, the next value is weighted by γⁿ.",
        )
    fits = abs(first - GAMMA) < FIRST_STEP_NOISE and overall / GAMMA < 1 + DISCOUNT_FAULT
    return Finding("passed") if fits else UNCLEAR


def _reward(seen: Evidence, past_terminals: bool) -> Finding:
    errors = (seen.final_values - seen.final_rewards) / seen.true_prize
    on_the_way = seen.added_on_the_way / seen.true_prize
    if past_terminals:
        # Every end has gained a next value. That of the small reward shows another state, so it is left out.
        unevenness = np.ptp(errors[np.array(FINAL_REWARDS) != SMALL_REWARD]) / 2
        shifted = not -REWARD_FAULT < on_the_way < LARGEST_BONUS
        fits = not shifted and unevenness < REWARD_NOISE
    else:
        # A shift is the same for every reward, and adds up along a corridor. A network's passing error is neither.
        unevenness, shift = np.ptp(errors) / 2, errors.mean()
        noise = seen.doubt + 2 * seen.misfit + unevenness
        shifted = abs(shift) > SHIFT_FAULT + noise and on_the_way / shift > 0.5
        fits = np.abs(errors).max() < REWARD_NOISE
    distorted = unevenness > REWARD_FAULT + seen.doubt
    if not (_stake_is_at_rest(seen) and (distorted or shifted)):
        return Finding("passed") if fits else UNCLEAR
    return Finding(
        "failed",
        f"Steps that pay {_listed(seen.final_rewards)} and then end are valued at {_listed(seen.final_values)}. "
        f"It {'scales or clips' if distorted else 'shifts'} its rewards. Look for a wrapper such as `ClipReward` or "
        "`NormalizeReward`. If the change is meant, give it as `reward=`, here and to `check`.",
    )


def _against_truth(seen: Evidence, state: str) -> str:
    return f"worth {seen.true_value(state):z.2f}, and your learner says {seen.values[state]:z.2f}"


def _steps_before_a_prize(seen: Evidence, steps: int) -> str:
    where = "one step" if steps == 1 else f"{steps} steps"
    return f"the state {where} before a prize is {_against_truth(seen, before('prize', steps))}"


def _listed(numbers: np.ndarray) -> str:
    *most, last = (f"{number:z.2f}" for number in numbers)
    return f"{', '.join(most)} and {last}"
