"""The summary that a run prints as it starts."""

from pathlib import Path

from keras_a3c.console import say
from keras_a3c.envs.spaces.reading import describe_reading
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.parsers import to_text
from keras_a3c.settings.variants import TORSOS
from keras_a3c.training.planning.plan import Plan


def announce(plan: Plan, run_dir: Path) -> None:
    """Prints what is trained, how observations are read, the model, and the main settings."""
    config, name = plan.config, plan.env_factory.name
    heading = f"Resuming {name} at step {plan.first_step:,}" if plan.resumed else f"Training {name}"
    say(f"{heading} with {config.algorithm} in {run_dir}")
    readings = describe_reading(plan.preprocessor, config.torso in TORSOS, plan.probed.set_sizes)
    for each in plan.extensions:
        readings = readings | each.reading() if plan.workload.plays else each.reading() or readings
    for entry, reading in readings.items():
        say(f"  {entry}: {reading}")
    layers = [f"the torso {config.torso}"]
    if config.torso in TORSOS:
        layers = [f"convolutions of {to_text(config.conv_filters)}"] if plan.kind.images else []
        if any(leaf.is_grid for leaf in plan.preprocessor.spaces.inputs):
            layers.append("a convolution over the cells")
        if plan.kind.set_names:
            layers.append(f"layers of {Architecture.of(config).row_units} that the rows share")
        layers += [f"dense layers of {to_text(config.hidden_units)}"] if config.hidden_units else []
    layers.append(f"{config.core} of {config.lstm_units}" if config.lstm_units else "no memory")
    say(f"  model: {'; '.join(layers)}")
    length = "until it has learned"
    if config.num_timesteps:
        length = f"{config.num_timesteps:,} {'' if plan.workload.plays else 'gradient '}steps"
    clock = f" for each {config.time_unit:.4g} of info[{config.elapsed!r}]" * bool(config.elapsed)
    players = f"; {config.num_runners} x {config.envs_per_runner} environments (runners x copies)"
    say(
        f"  training: {length}{players * plan.workload.plays}; learning rate "
        f"{config.learning_rate:g}; gamma {config.gamma:g}{clock}. config.flags has every setting"
    )
    for note in [
        *filter(None, (each.announcement() for each in plan.extensions)),
        *plan.choice_notes,
    ]:
        say(f"  {note}")
