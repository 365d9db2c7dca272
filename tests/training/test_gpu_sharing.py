import os

import torch

from dabo.training.devices import use_gpu
from dabo.training.pipeline.cluster import gpus_beside


def test_each_rank_sees_the_gpus_of_its_nodes_workers_and_uses_its_own(monkeypatch):
    chosen = []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    places = [("a", ["5"]), ("b", ["0"]), ("a", ["2"])]
    for rank, visible in enumerate(["2,5", "0", "2,5"]):
        use_gpu(True, *gpus_beside(rank, places))
        assert os.environ["CUDA_VISIBLE_DEVICES"] == visible
    assert chosen == [1, 0, 0]
