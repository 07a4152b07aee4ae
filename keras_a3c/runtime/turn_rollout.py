"""Plays trajectories of a game whose seats take turns, with one policy in every seat."""

import time

import numpy as np

from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.batches.episode_tracker import Episode, Step
from keras_a3c.envs.info import Means
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.model.acting import NoiseMaker, StatefulActor
from keras_a3c.runtime.rollout import Played, Rollout


class TurnRollout(Rollout):
    """Gives each seat a row that holds its own moves alone.

    A move earns every reward until its seat moves again or ends. So a trajectory cannot have a
    seat's latest move, unless the seat has ended since. That move begins the seat's next
    trajectory, and its value is what the move before it bootstraps from.

    At a time limit, a seat's last move bootstraps from its own value. The seat's last observation
    would not do: the network knows only observations in which it is the seat's turn.

    The network is called only for the seats that move, which is one in each copy.
    """

    def _start_actor(self, seed: int, noise: NoiseMaker | None) -> None:
        rows, movers = len(self.envs.first), np.flatnonzero(self.envs.playing)
        self._actor = StatefulActor(self._network, len(movers), seed, noise)
        self._states = np.zeros((rows, self._network.state_size), np.float32)
        self._moves = Steps()  # `[num_local_steps + 1, B]`, of which a row has filled `_counts`
        self._counts = np.zeros(rows, int)
        self._is_open = np.zeros(rows, bool)  # whether the row's latest move may still earn more
        self._earned = np.zeros(rows, np.float32)  # by the row's latest move, so far
        self._actor.value(self._observed_by(movers), self.envs.first[movers])

    def play(self, *, warming_up: bool = False) -> Played:
        """Plays until some seat has `num_local_steps` whole moves."""
        self._actor.read_weights()
        episodes, info_means, env_seconds = list[Episode](), Means(), 0.0
        while self._counts.max() <= self._config.num_local_steps:
            movers = np.flatnonzero(playing := self.envs.playing.copy())
            actions = self._move(movers, warming_up)
            started = time.perf_counter()
            step = self.envs.step(actions)
            env_seconds += time.perf_counter() - started
            self._settle(
                step, self._clock.of_turn(step.infos, playing, self.envs.description.agents)
            )
            for name, column in self._read_infos(step, info_means).items():
                self._moves.info[name][self._counts[movers] - 1, movers] = column[movers]
            episodes += step.episodes
        steps = self._take_whole_moves()
        reward_per_step = float(np.mean(steps.rewards, dtype=np.float64, where=steps.playing))
        if self._config.clip_rewards:
            steps["rewards"] = np.clip(steps.rewards, -1, 1)
        # For the scale of rewards, a return goes on through padding and into the next trajectory.
        goes_on = steps.decays(self._config.gamma) * ~(steps.terminated | steps.truncated)
        moments = self._moments(steps.with_columns(discounts=np.where(steps.playing, goes_on, 1)))
        return Played(steps, moments, episodes, env_seconds, reward_per_step, info_means)

    def _move(self, movers: np.ndarray, warming_up: bool) -> Arrays:
        """Records a move for each seat whose turn it is, and returns actions for every row."""
        envs = self.envs
        first, states = envs.first[movers], self._states[movers]
        observations, zeros = self._observed_by(movers), np.zeros(len(movers), np.float32)
        self._actor.state = states
        actions, samples, log_probs, values = self._act(observations, first, warming_up)
        self._states[movers] = self._actor.state
        move = Steps(
            observations=observations,
            first=first,
            episode=envs.episode_numbers[movers],
            samples=samples,
            log_probs=log_probs,
            state_values=values,
            state=states,
            rewards=zeros,
            elapsed=zeros,
            terminated=zeros > 0,
            truncated=zeros > 0,
            info=dict.fromkeys(self._info_names, zeros),
        )
        if not self._moves:  # padding has to be some valid move
            shape = (self._config.num_local_steps + 1, len(self._counts))
            self._moves = move.map(lambda x: np.broadcast_to(x[0], shape + x.shape[1:]).copy())
        slots, table = self._counts[movers], self._moves.flat()
        for name, column in move.flat().items():
            table[name][slots, movers] = column
        self._counts[movers] += 1
        self._is_open[movers], self._earned[movers] = True, 0.0
        return {name: x.repeat(envs.description.agents, axis=0) for name, x in actions.items()}

    def _settle(self, step: Step, elapsed: np.ndarray) -> None:
        """Gives what a step has brought to each seat's latest move.

        What a seat is paid before its first move counts only for the score, as no move earned it.
        """
        moves, rows = self._moves, np.flatnonzero(self._is_open)
        latest = self._counts[rows] - 1, rows
        self._earned[rows] += step.rewards[rows]
        moves.rewards[latest] = self._earned[rows]
        moves.elapsed[latest] += elapsed[rows]
        moves.terminated[latest] = step.terminated[rows]
        moves.truncated[latest] = step.truncated[rows]
        self._is_open &= ~(step.terminated | step.truncated)

    def _take_whole_moves(self) -> Steps:
        """Returns the moves whose rewards are known, and keeps any other for the next call."""
        length, moves = self._config.num_local_steps, self._moves
        taken = np.minimum(self._counts - self._is_open, length)
        steps, times = moves.map(lambda column: column[:length].copy()), np.arange(length)[:, None]
        playing, is_last = times < taken, times == taken - 1
        terminated, truncated = steps.terminated & playing, steps.truncated & playing
        goes_on, decays = playing & ~terminated & ~truncated, steps.decays(self._config.gamma)
        later_values = np.where(goes_on & is_last, moves.state_values[1:], 0)
        steps |= {
            "playing": playing,
            "rewards": steps.rewards * playing,
            "terminated": terminated,
            "truncated": truncated,
            "discounts": decays * (goes_on & ~is_last),
            "truncation_values": decays * np.where(truncated, steps.state_values, later_values),
            "bootstrap_value": np.zeros_like(steps.state_values[:1]),
            "initial_state": steps.state[:1],
            "stream": self._streams[None],
        }
        self._counts -= taken
        kept = np.flatnonzero(self._counts)
        for column in moves.flat().values():
            column[0, kept] = column[taken[kept], kept]
        return steps.without("state")

    def _observed_by(self, rows: np.ndarray) -> Arrays:
        observations = {name: array[rows] for name, array in self.envs.observations.items()}
        return self._with_extras(observations, self._earned[rows] * ~self.envs.first[rows], rows)
