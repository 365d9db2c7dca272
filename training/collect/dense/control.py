"""Families of reinforcement learning. Each run has its own environments, stepped as tensors."""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from dabo.training.collect.dense import tables
from dabo.training.collect.dense.family import family
from dabo.training.collect.dense.knobs import PERCEPTRON, Knob, fixed
from dabo.training.collect.dense.measures import RETURN, unless_diverged
from dabo.training.collect.dense.models import BatchedPerceptron
from dabo.training.collect.dense.task import LabelledData, Reports, Task, tensor
from dabo.training.collect.space import choice, logarithmic, uniform

OPTIMISERS = ("adam", "adam", "adam", "adamw", "rmsprop")
POLICY = {
    "width": Knob(logarithmic(4, 24), (12, 16)),
    "depth": fixed(1),
    "activation": Knob(choice("tanh", "relu", "elu"), ("tanh", "relu"), 0.5),
}
DISCOUNT = {"one_minus_discount": Knob(logarithmic(3e-3, 0.6), (0.01, 0.05), 3.0)}
ENTROPY = {"entropy_bonus": Knob(logarithmic(1e-4, 0.5), (0.0, 0.01), 3.0)}
MOVES = 16


class Hovercraft:
    """A mass in the plane earns reward near the origin, against wind, a slope and skewed thrust."""

    def __init__(self, task: Task) -> None:
        drag, slope, self.wind, self.reach = task.rng.uniform(
            [0.0, 0.0, 0.0, 0.3], [0.3, 0.15, 0.12, 1.0]
        ).tolist()
        self.motion = tensor(np.kron([[1, slope], [0.4, 1 - drag]], np.eye(2)))
        turn = np.linalg.qr(task.rng.normal(size=(2, 2)))[0] * task.rng.uniform(0.25, 0.6)
        self.thrust = tensor(np.concatenate([0.2 * turn, turn], 1))
        self.start = tensor(np.array([1.0, 1.0, 0.2, 0.2]))

    def play(self, policy: Callable[[Tensor], Tensor], *shape: int) -> list[Tensor]:
        """States, actions and rewards of whole episodes, each as [runs, MOVES, episodes, size]."""
        states, moves = torch.randn(*shape, 4) * self.start, []
        for _ in range(MOVES):
            actions = policy(states)
            pushes = actions.clamp(-1, 1) + 3 * self.wind * torch.randn_like(actions)
            after = (states @ self.motion + pushes @ self.thrust).clamp(-4, 4)
            distances = after[..., :2].square().sum(-1, keepdim=True)
            moves.append((states, actions, 1 / (1 + distances / self.reach**2)))
            states = after
        return [torch.stack(part, 1) for part in zip(*moves, strict=True)]


@family(
    0.03,
    (RETURN,),
    POLICY
    | DISCOUNT
    | ENTROPY
    | {
        "gae_lambda": Knob(uniform(0.3, 1.0), (0.9, 0.95), 2.0),
        "clip_range": Knob(logarithmic(0.02, 0.8), (0.2,), 3.0),
        "action_noise": Knob(logarithmic(0.1, 2.0), (0.6, 1.0), 2.0),
    },
    count=11,
    updates=240,
    optimisers=OPTIMISERS,
    siblings=True,
)
def proximal_policy(task: Task) -> Reports:
    world, episodes, reuse = Hovercraft(task), task.pick(4, 6), task.pick(2, 4)
    actor, critic = BatchedPerceptron(task, 4, 2), BatchedPerceptron(task, 5, 1)
    log_noise = nn.Parameter(task["action_noise"].log().repeat(1, 1, 2))
    clock = task.each(torch.linspace(1, -1, MOVES).repeat_interleave(episodes)[:, None])
    discount, clip = 1 - task["one_minus_discount"], task["clip_range"]

    def act(states: Tensor) -> Tensor:
        means = actor(states)
        return means + log_noise.exp() * torch.randn_like(means)

    def likelihood(states: Tensor, actions: Tensor) -> Tensor:
        deviations = (actions - actor(states)) / log_noise.exp()
        return -(deviations.square() / 2 + log_noise).sum(2, keepdim=True)

    def value(states: Tensor) -> Tensor:
        return critic(torch.cat([states, clock], 2))

    @torch.no_grad()
    def gather() -> tuple[Tensor, ...]:
        states, actions, rewards = world.play(act, task.runs, episodes)
        states, actions = states.flatten(1, 2), actions.flatten(1, 2)
        values = value(states).view_as(rewards)
        gains = rewards / 4 - values
        gains[:, :-1] += discount[..., None] * values[:, 1:]
        for move in reversed(range(MOVES - 1)):
            gains[:, move] += discount * task["gae_lambda"] * gains[:, move + 1]
        returns, gains = (values + gains).flatten(1, 2), gains.flatten(1, 2)
        gains = (gains - gains.mean(1, True)) / (gains.std(1, keepdim=True) + 1e-6)
        return states, actions, likelihood(states, actions), gains, returns

    batches = (batch for _ in itertools.count() for batch in [gather()] * reuse)

    def loss() -> Tensor:
        states, actions, before, gains, returns = next(batches)
        ratios = (likelihood(states, actions) - before).clamp(max=10).exp()
        surrogate = (ratios * gains).minimum(ratios.clamp(1 - clip, 1 + clip) * gains)
        bonus = task["entropy_bonus"] * log_noise.sum(2, keepdim=True)
        return ((value(states) - returns).square() / 2 - surrogate - bonus).mean((1, 2))

    model, judged = nn.ModuleList([actor, critic, nn.ParameterList([log_noise])]), task.pick(8, 48)
    return task.train(
        model, loss, lambda: world.play(act, task.runs, judged)[2].sum(1).mean((1, 2))
    )


@family(
    0.06,
    (RETURN,),
    {
        "perturbation": Knob(logarithmic(0.01, 3.0), (0.2, 0.5), 6.0),
        "population": Knob(logarithmic(4, 48), (16, 32), 4.0),
    },
    count=21,
    updates=120,
    optimisers=(*OPTIMISERS, "sgd"),
)
def evolution_strategy(task: Task) -> Reports:
    world, size = Hovercraft(task), task.most("population")
    weights = nn.Parameter(0.3 * task["init_scale"][..., None] * torch.randn(task.runs, 1, 4, 2))
    member = task.mask("population").mT / task["population"]

    def returns(policies: Tensor, episodes: int) -> Tensor:
        played = world.play(lambda at: (at[..., None] * policies).sum(2), task.runs, episodes)
        return played[2].sum(1)

    def loss() -> Tensor:
        noise = torch.randn(task.runs, size, 4, 2)
        earned = returns(weights.detach() + task["perturbation"][..., None] * noise, size)
        earned = earned - (earned * member).sum(1, True)
        earned = earned / ((earned.square() * member).sum(1, True).sqrt() + 1e-6)
        return -((earned * member)[..., None] * noise * weights).sum((1, 2, 3))

    model, judged = nn.ParameterList([weights]), task.pick(16, 96)
    return task.train(model, loss, lambda: returns(weights, judged).mean((1, 2)))


@family(
    0.012,
    (RETURN,),
    PERCEPTRON
    | ENTROPY
    | {
        "group_size": Knob(logarithmic(2, 12), (4, 8), 3.0),
        "temperature": Knob(logarithmic(0.3, 3.0), (1.0,), 1.5),
    },
    count=14,
    batch=16,
    updates=400,
    optimisers=OPTIMISERS,
)
def group_policy(task: Task) -> Reports:
    """Samples several answers to a question, and learns only which of them were rewarded."""
    answers, group = task.pick(5, 10), task.most("group_size")
    inputs, labels = tables.draw_classes(task.rng, answers, sizes=(1000, 6000))
    examples = LabelledData(task, tables.HELD_OUT, inputs, labels)
    model = BatchedPerceptron(task, inputs.shape[1], answers)
    member = task.mask("group_size") / task["group_size"]

    def loss() -> Tensor:
        questions, right = examples.batch()
        logs = (model(questions) / task["temperature"]).log_softmax(2)
        draws = torch.rand(task.runs, task.batch, group, 1)
        said = (draws > logs.detach().exp().cumsum(2)[:, :, None, :-1]).sum(3)
        gains = (said == right[..., None]).float()
        gains = gains - (gains * member).sum(2, True)
        gains = gains / ((gains.square() * member).sum(2, True).sqrt() + 1e-4)
        bonus = -(task["entropy_bonus"] * logs * logs.exp()).sum(2)
        return -((gains * member * logs.gather(2, said)).sum(2) + bonus).mean(1)

    questions, right = examples.validation
    return task.train(
        model, loss, lambda: model(questions).softmax(2).gather(2, right[..., None]).mean((1, 2))
    )


class Catch:
    """A paddle moves under a ball that falls at a slant. A state is ball, slant, paddle, height."""

    FALL = 8

    def __init__(self, task: Task) -> None:
        self.slant, self.gust, self.reach = task.rng.uniform(
            [0, 0, 0.2], [0.1, 0.06, 0.35]
        ).tolist()

    def start(self, *shape: int) -> Tensor:
        return torch.cat([2 * torch.rand(*shape, 3) - 1, torch.ones(*shape, 1)], 2)

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        ball, slant, paddle, height = states.split(1, 2)
        ball = (ball + self.slant * slant + self.gust * torch.randn_like(ball)).clamp(-1, 1)
        paddle, height = (paddle + 0.25 * (actions - 1)).clamp(-1, 1), height - 2 / self.FALL
        rewards = (height <= -1) * (2.0 * ((ball - paddle).abs() < self.reach) - 1)
        return torch.cat([ball, slant, paddle, height], 2), rewards


@family(
    0.018,
    (RETURN,),
    POLICY
    | DISCOUNT
    | {
        "width": Knob(logarithmic(8, 32), (16, 24)),
        "depth": fixed(2),
        "target_rate": Knob(logarithmic(3e-3, 1.0), (0.05, 0.2), 4.0),
        "exploration": Knob(logarithmic(0.01, 0.8), (0.1, 0.3), 3.0),
        "replay_size": Knob(logarithmic(64, 4096), (1024, 4096), 2.0),
    },
    count=5,
    batch=24,
    updates=700,
    optimisers=OPTIMISERS,
    held_out=True,
)
def q_network(task: Task) -> Reports:
    world, players = Catch(task), 4
    model, target = (
        BatchedPerceptron(task, 4, 3),
        BatchedPerceptron(task, 4, 3).requires_grad_(False),
    )
    target.load_state_dict(model.state_dict())
    total = task.steps * task.updates
    memory, updates = torch.zeros(task.runs, total * players, 10), itertools.count()
    states = world.start(task.runs, players)

    @torch.no_grad()
    def explore(update: int) -> None:
        nonlocal states
        best = model(states).argmax(2, keepdim=True)
        chance = task["exploration"].clamp(min=1 - 5 * update / total)
        actions = torch.randint_like(best, 3).where(torch.rand(best.shape) < chance, best)
        after, rewards = world.step(states, actions)
        seen = torch.cat([states, after, actions.float(), rewards], 2)
        memory[:, update * players : (update + 1) * players] = seen
        states = after if (update + 1) % world.FALL else world.start(task.runs, players)
        for slow, fast in zip(target.parameters(), model.parameters(), strict=True):
            slow.lerp_(fast, task["target_rate"])

    def loss() -> Tensor:
        explore(update := next(updates))
        stored = (update + 1) * players
        ages = torch.rand(task.runs, task.batch, 1) * task["replay_size"].clamp(max=stored)
        rows = (stored - 1 - ages.long()).clamp(min=0).expand(-1, -1, 10)
        before, after, actions, rewards = memory.gather(1, rows).split([4, 4, 1, 1], 2)
        future = target(after).amax(2, keepdim=True) * (after[..., 3:] > -1)
        wanted = rewards + (1 - task["one_minus_discount"]) * future
        return task.loss(model(before).gather(2, actions.long()), wanted)

    def validate() -> Tensor:
        playing = world.start(task.runs, 96)
        for _ in range(world.FALL):
            values = model(playing)
            playing, rewards = world.step(playing, values.argmax(2, keepdim=True))
        return unless_diverged(rewards.mean((1, 2)), values)

    return task.train(model, loss, validate)


FAMILIES = [proximal_policy, evolution_strategy, group_policy, q_network]
