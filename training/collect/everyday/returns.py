"""The metric of both reinforcement-learning families."""

import numpy as np


class RecentReturns:
    """Each run's mean return over the last few episodes of each of its environments."""

    def __init__(self, runs: int, environments: int, episodes: int) -> None:
        self.running = np.zeros((runs, environments))
        self.finished = np.full((runs, environments, episodes), np.nan)

    def add(self, rewards: np.ndarray, over: np.ndarray) -> None:
        self.running += rewards
        self.finished[over] = np.column_stack([self.finished[over][:, 1:], self.running[over]])
        self.running[over] = 0

    def mean(self) -> np.ndarray:
        """Until a run has finished an episode, the return so far."""
        counts = np.isfinite(self.finished).sum((1, 2))
        means = np.nansum(self.finished, (1, 2)) / np.maximum(counts, 1)
        return np.where(counts > 0, means, self.running.mean(1))
