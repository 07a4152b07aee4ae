"""What an extension asks of a run's evaluations and of its end."""

from typing import NamedTuple


class Demands(NamedTuple):
    """They may change during a run. Where several are made, the largest value of each counts.

    Attributes:
        evaluation_effort: multiplies the steps that evaluations get, and how often they come.
        patience: early stopping waits for a whole default budget.
        averaging: the weights swing, so they are averaged unless `average_steps` has a value.
        lowers_score: a lower score may be what the extension wants, and no sign of a fault.
        hides_scores: the training episodes' scores say nothing of the policy.
        hides_random_play: the test cannot be compared with the probe's episodes.
        has_no_one_score: the mean over episodes mixes different scores, so it is not shown.
        learns_alone: it trains the network itself, also in a run with no update.
        skips_evaluation: the weights are not yet worth evaluating, or averaging in.
        skips_sampling: the run does not try whether sampling scores better than greedy actions.
    """

    evaluation_effort: float = 1.0
    patience: bool = False
    averaging: bool = False
    lowers_score: bool = False
    hides_scores: bool = False
    hides_random_play: bool = False
    has_no_one_score: bool = False
    learns_alone: bool = False
    skips_evaluation: bool = False
    skips_sampling: bool = False
