"""Shows a trained policy in a window, or writes a video with no display."""

from pathlib import Path
from typing import Any

from keras_a3c.cli.options import PLAYING, single_path, with_defaults
from keras_a3c.settings import values
from keras_a3c.settings.command_line import Option

USAGE = "play PATH [flags]"
OPTIONS = {
    "video": Option(
        values.optional(values.path), None, "An .mp4 or .gif to write, in place of a window."
    ),
    "episodes": Option(values.integer(1), 1, "How many to play."),
} | PLAYING


def run(positional: list[str], flags: dict[str, Any]) -> None:
    path, flags = single_path(positional, USAGE), with_defaults(OPTIONS, flags)
    from keras_a3c.serving.evaluation import episode_seeds
    from keras_a3c.serving.loading import open_policy
    from keras_a3c.serving.play import play

    seeds = episode_seeds(flags.pop("episodes"), flags.pop("seed"))
    stored, video = open_policy(path, flags.pop("checkpoint")), flags.pop("video")
    for outcome in play(stored, seeds, video and Path(video), **flags):
        cut = ", cut off at the cap" if outcome.truncated else ""
        print(
            f"Episode {outcome.episode + 1}: score {outcome.score:g} in {outcome.length:,} "
            f"steps{cut}.",
            flush=True,
        )
    if video:
        print(f"Video: {video}")
