"""Shows a policy in a window, or writes a video with no display.

With --opponent=human, you play against it in the terminal.

POLICY is a run folder, an export, `random`, or a rule of your own as module:name."""

from pathlib import Path
from typing import Any

from keras_a3c.cli.options import PLAYING, single_path, with_defaults
from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.option import Option
from keras_a3c.settings.policy_names import HUMAN

USAGE = "play POLICY [flags]"
OPTIONS = {
    "video": Option(
        parsers.optional(parsers.path), None, "An .mp4 or .gif to write, in place of a window."
    ),
    "episodes": Option(parsers.integer(1), 1, "How many episodes to play."),
} | PLAYING


def run(positional: list[str], flags: dict[str, Any]) -> None:
    path, flags = single_path(positional, USAGE), with_defaults(OPTIONS, flags)
    from keras_a3c.evaluation.play import play

    video = flags.pop("video")
    if flags.get("opponent") == HUMAN:
        if video:
            raise ConfigError("--opponent=human plays in the terminal, and cannot write a --video.")
        del flags["opponent"]
        _play_human(path, flags)
        return
    for episode in play(path, video and Path(video), **flags):
        cut = ", cut off at the cap" if episode.truncated else ""
        print(
            f"Episode {episode.number + 1}: score {episode.score:g} in {episode.length:,} "
            f"steps{cut}.",
            flush=True,
        )
    if video:
        print(f"Video: {video}")


def _play_human(path: str, flags: dict[str, Any]) -> None:
    from keras_a3c.evaluation.human import play_human
    from keras_a3c.evaluation.outcomes import outcome_of

    sentences = {"wins": "You won", "draws": "It is a draw", "losses": "You lost"}
    for game in play_human(path, **flags):
        print(f"{sentences[outcome_of(game)]}. Your score is {game.score:g}.", flush=True)
