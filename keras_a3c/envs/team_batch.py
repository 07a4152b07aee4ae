"""A batch of PettingZoo `ParallelEnv`s, with a row for each possible agent of each copy."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from keras_a3c.envs import gymnasium_api
from keras_a3c.envs.batch import BatchSpec, Description, EnvBatch, Episode, Step, frame_rate_of
from keras_a3c.envs.info import Means, numbers_in
from keras_a3c.envs.observations import Row
from keras_a3c.envs.spaces import MASK_KEY, EnvSpaces
from keras_a3c.envs.validation import InvalidValueError, checked_flag, checked_reward
from keras_a3c.errors import ConfigError

_PADDING = {"observation_space": "pad_observations_v0", "action_space": "pad_action_space_v0"}


@dataclasses.dataclass
class _Game:
    """One copy's episode so far."""

    number: int
    length: int = 0
    living: list[Any] = dataclasses.field(default_factory=list)
    returns: dict[Any, float] = dataclasses.field(default_factory=dict)  # of all who took part
    last_infos: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def episode(self, truncated: bool) -> Episode:
        info = Means()
        for each in self.last_infos.values():
            info.add(numbers_in(each))
        score = statistics.fmean(self.returns.values())
        return Episode(self.number, score, self.length, truncated, info.result())


class TeamBatch(EnvBatch):
    """A row plays while its agent is alive. A copy's episode ends when none is."""

    def __init__(self, spec: BatchSpec, made: Any) -> None:
        super().__init__(spec, made)
        self.envs = [made]
        try:
            self.description = _describe(spec, made)
            for copy in range(1, spec.size):
                self.envs.append(spec.create(copy))
        except BaseException:
            self.close()
            raise
        self._reader = self._make_reader()
        self.curriculum_methods = gymnasium_api.curriculum_methods(self.envs)
        self._places = {agent: place for place, agent in enumerate(made.possible_agents)}

    @property
    def copies(self) -> Sequence[Any]:
        return self.envs

    def close(self) -> None:
        self.spec.close(self.envs)

    def _render(self) -> Any:
        return self.envs[0].render()

    def _start(self) -> None:
        rows = len(self.envs) * len(self._places)
        self._step_cap = min(self._step_cap, self.spec.factory.max_episode_length or np.inf)
        self.first, self.playing = np.zeros((2, rows), bool)
        self.episode_numbers = np.zeros(rows, int)
        self._latest: list[Row] = [[]] * rows
        self._games: dict[int, _Game] = {}  # by copy, unless it rests
        self._reset(range(len(self.envs)))

    def _step(self, actions: Mapping[str, np.ndarray]) -> Step:
        rows = len(self.first)
        self.first, self.playing = np.zeros(rows, bool), self.playing.copy()
        terminated, truncated, life_lost = np.zeros((3, rows), bool)
        step = Step(np.zeros(rows, np.float32), terminated, truncated, life_lost, None, [], {})
        over = [copy for copy in sorted(self._games) if self._step_copy(copy, actions, step)]
        final = self._reader.finals(self._latest, np.zeros(rows, bool), step.truncated)
        self._reset(over)
        return step._replace(final_observations=final)

    def _step_copy(self, copy: int, actions: Mapping[str, np.ndarray], step: Step) -> bool:
        """Fills in the copy's rows of `step`, and returns whether its episode is over."""
        env, game, spaces = self.envs[copy], self._games[copy], self._reader.spaces
        chosen = {agent: spaces.action_at(actions, self._row(copy, agent)) for agent in game.living}
        self.spec.heartbeat.beat()
        observations, rewards, terminations, truncations, infos = gymnasium_api.step(env, chosen)
        game.length += 1
        at_limit, present, cut_off = game.length >= self._step_cap, set(env.agents), False
        for agent in game.living:
            row = self._row(copy, agent)
            ended = checked_flag("terminated", terminations.get(agent, False), self.warnings)
            cut = checked_flag("truncated", truncations.get(agent, False), self.warnings)
            ended |= not cut and agent not in present
            step.rewards[row] = checked_reward(_of(agent, "rewards", rewards))
            step.terminated[row], step.truncated[row] = ended, (cut or at_limit) and not ended
            self.playing[row] = not (ended or cut or at_limit)
            cut_off |= bool(step.truncated[row])
            game.last_infos[agent] = info = dict(infos.get(agent) or {})
            step.infos[row] = info
            if not ended:
                self._observe(row, agent, observations, info if self.playing[row] else None)
        joining = [
            agent
            for agent in ([] if at_limit else env.agents)
            if agent not in chosen and not (terminations.get(agent) or truncations.get(agent))
        ]
        game.living = [agent for agent in game.living if self.playing[self._row(copy, agent)]]
        self._join(copy, joining, observations, infos)
        for agent in rewards.keys() & game.returns.keys():
            game.returns[agent] += (reward := checked_reward(rewards[agent]))
            if reward and self._endless and agent not in chosen and agent not in joining:
                raise InvalidValueError(
                    f"the agent {agent!r} is paid {reward:g} after it has left, when it can no "
                    "longer learn from that. Keep it in `agents` until it has been paid, and "
                    "ignore its actions meanwhile"
                )
        if copy == 0:
            self._show(first=False)
        if not game.living:
            step.episodes.append(self._games.pop(copy).episode(cut_off))
        return not game.living

    def _reset(self, copies: Sequence[int]) -> None:
        """Begins the next episodes in `copies`, and stacks every row's observation."""
        for copy in copies:
            seeded = self._begun < len(self._seeds)
            if not (seeded or self._endless):
                break
            self.spec.heartbeat.beat()
            env, seed = self.envs[copy], self._seeds[self._begun] if seeded else None
            observations, infos = gymnasium_api.reset(env, seed)
            if not env.agents:
                raise InvalidValueError("agents is empty after reset")
            self._games[copy], self._begun = _Game(self._begun), self._begun + 1
            self._join(copy, env.agents, observations, infos)
            if copy == 0:
                self._show(first=True)
        if self.playing.any():
            self.observations = self._reader.stack_playing(self._latest, self.playing)

    def _join(self, copy: int, agents: Sequence[Any], observations: Any, infos: Any) -> None:
        game = self._games[copy]
        for agent in agents:
            row = self._row(copy, agent)
            self.first[row] = self.playing[row] = True
            self.episode_numbers[row] = game.number
            game.living.append(agent)
            game.returns.setdefault(agent, 0.0)
            self._observe(row, agent, observations, infos.get(agent) or {})

    def _observe(self, row: int, agent: Any, observations: Any, info: Any) -> None:
        """`info` is None for a final observation, which needs no mask."""
        mask = None
        if info and MASK_KEY in info:
            self.offered_mask = gymnasium_api.MASK_IN_INFO
        if self._reader.spaces.given_mask and info is not None:
            mask = gymnasium_api.required_mask(info.get(MASK_KEY))
        self._latest[row] = self._reader.read(_of(agent, "observations", observations), mask)

    def _row(self, copy: int, agent: Any) -> int:
        if agent not in self._places:
            raise InvalidValueError(f"the agent {agent!r} is not in possible_agents")
        return copy * len(self._places) + self._places[agent]


def refuse_turns(spec: BatchSpec, made: Any) -> NoReturn:
    spec.close([made])
    remedy = (
        "Its agents have to act at once, as in a ParallelEnv, and this one cannot be converted."
    )
    if getattr(made, "metadata", {}).get("is_parallelizable"):
        remedy = (
            "Name its module's parallel_env instead, or return "
            "pettingzoo.utils.conversions.aec_to_parallel(env) from a factory."
        )
    raise ConfigError(f"{spec.factory.name} is a turn-based (AEC) environment. {remedy}")


def _describe(spec: BatchSpec, env: Any) -> Description:
    name = spec.factory.name
    if not (agents := list(getattr(env, "possible_agents", ()))):
        raise ConfigError(f"{name} has to list every agent that can take part in possible_agents.")
    for method, wrapper in _PADDING.items():
        space_of = getattr(env, method)
        for agent in agents:
            if space_of(agent) != space_of(agents[0]):
                raise ConfigError(
                    f"The agents of {name} share one policy, but the {method} of {agent!r} is "
                    f"{space_of(agent)}, and that of {agents[0]!r} is {space_of(agents[0])}. Make "
                    f"them alike in a factory, for example with supersuit.{wrapper}(env)."
                )
    spaces = (env.observation_space(agents[0]), env.action_space(agents[0]))
    own_limit = getattr(env.unwrapped, "max_cycles", None)  # as PettingZoo's own name it
    return Description(
        EnvSpaces(*spaces, spec.factory.action_mask),
        episode_limit=min(filter(None, (own_limit, spec.factory.max_episode_length)), default=None),
        frame_rate=frame_rate_of(env),
        agents=len(agents),
    )


def _of(agent: Any, name: str, by_agent: Any) -> Any:
    if not isinstance(by_agent, Mapping) or agent not in by_agent:
        raise InvalidValueError(f"{name} has to be a dict with an entry for {agent!r}")
    return by_agent[agent]
