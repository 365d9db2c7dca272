"""Trains a small DA-PFN with no Ray, alone and on two and three processes: `SCRIPT FOLDER`."""

import os
import socket
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import distributed, multiprocessing

from dabo._models.dapfn.network import DAPFN, NetworkConfig
from dabo.training.objectives import dapfn
from dabo.training.pipeline import loop
from dabo.training.priors.parametric import ParametricPrior


def work(rank, workers, folder):
    if workers > 1:
        rendezvous = folder.with_suffix(".group").as_uri()
        distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=workers)
    torch.manual_seed(0)
    network = DAPFN(NetworkConfig(width=8, layers=2, heads=2, bins=10))
    objective = dapfn.TaskObjective([(ParametricPrior(), 1)], ParametricPrior(), tokens=8)
    loop.train(network, objective, loop.Optimisation(steps=1, batches=4), folder)
    save_file(network.state_dict(), folder.with_suffix(f".rank{rank}"))


if __name__ == "__main__":
    sys.modules["ray"] = None
    os.environ |= {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    dapfn.VALIDATION_BATCHES = loop.LOG_EVERY = 1
    torch.set_num_threads(1)
    torch.optim.AdamW([torch.zeros(1)])  # its slow imports, once for all forks
    for workers in (1, 2, 3):
        arguments = (workers, Path(sys.argv[1], str(workers)))
        multiprocessing.start_processes(work, arguments, workers, start_method="fork")
