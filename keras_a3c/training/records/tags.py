"""What TensorBoard says of each tag, beside its chart."""

_BY_TAG = {
    "episode/score": "The mean score of training episodes. They explore, so it may be low.",
    "episode/length": "The mean number of steps in a training episode.",
    "episode/reward_per_step": "The mean reward of a training step.",
    "evaluation/score": "The mean score on fixed episodes, which may be few. It is not the test's.",
    "evaluation/std": "The standard deviation of the scores in an evaluation.",
    "evaluation/random_play": "The mean score of random actions, before training.",
    "evaluation/baseline": "The baseline's mean score in the test. It appears as the run ends.",
    "evaluation/rating": "The Elo rating against this run's earlier policies. It starts at 0.",
    "evaluation/points_from_earlier": "The share of points won against a much earlier policy.",
    "loss/loss": "The whole loss. It need not fall, since the data changes with the policy.",
    "loss/policy_loss": "The policy's part of the loss.",
    "loss/value_loss": "The squared error of the predicted return.",
    "loss/critic_loss": "The squared error of the critics' action values.",
    "update/entropy": "How random the policy is. At 0 it has stopped exploring.",
    "update/kl": "How far an update moves the policy. Above about 0.05, lower the learning rate.",
    "update/clip_fraction": "The share of steps whose probability ratio PPO has clipped.",
    "update/explained_variance": "How well returns are predicted: 1 is perfect, and 0 no use.",
    "update/learning_rate": "The learning rate, after its schedule.",
    "update/gradient_norm": "The norm of the gradient, before it is clipped.",
    "update/policy_lag": "How many updates old the runners' weights are.",
    "update/skipped": "The share of gradient steps that were not finite. It should be 0.",
    "update/entropy_coef": "The weight of the entropy bonus, with what --min_entropy adds.",
    "update/temperature": "The weight of the entropy of a continuous action, which SAC tunes.",
    "update/discrete_temperature": "How far SAC's choices stray from the best, which it tunes.",
    "update/action_value": "The critics' mean value of the policy's actions, as scaled.",
    "update/divergence": "The policy's KL divergence from the clone of the log.",
    "update/penalty": "The weight of that divergence, tuned to keep it within its limit.",
    "speed/steps_per_second": "Agent steps a second, over all runners.",
    "speed/restarts": "How many workers have failed and been replaced.",
}
_BY_GROUP = {
    "info": "The mean of this number in the last info of training episodes.",
    "step_info": "The mean of this number of info over training steps.",
    "evaluation_info": "The mean of this number in the last info of evaluation episodes.",
    "evaluation_step_info": "The mean of this limited number over the steps of an evaluation.",
    "evaluation_episode_info": "The mean sum of this limited number in an evaluation episode.",
    "multiplier": "The reward that one unit of this limited number takes away in training.",
    "evaluation_seat": "The share of games against the opponent that ended so, in this seat.",
    "role_score": "This role's mean score in training episodes.",
    "evaluation_role_score": "This role's mean score on fixed episodes.",
    "time": "The share of its time that a runner or the trainer spends on this.",
    "exploration": "The weight of the bonus for new states. It is 0 while rewards are enough.",
    "imitation": "How closely the clone follows what it imitates, or the weight of that loss.",
    "estimate": "An estimate from a log's held-back steps. It is not a score.",
    "loss": "A term of the loss, as a mean over gradient steps.",
    "update": "A number that the algorithm reports, as a mean over gradient steps.",
}


def description_of(tag: str) -> str:
    """Returns a sentence that has none of the user's text, because TensorBoard reads Markdown."""
    group = tag.partition("/")[0].rstrip("_0123456789")
    return _BY_TAG.get(tag) or _BY_GROUP.get(group, "")
