import sys

import torch
from torch import distributed
from torch.utils.tensorboard import SummaryWriter

x = float(sys.argv[1].partition("=")[2])
distributed.init_process_group("gloo")
writer = SummaryWriter(f"runs/{distributed.get_rank()}")
for epoch in range(1, 7):
    distributed.all_reduce(loss := torch.tensor((x + 1 / epoch) / 2))
    writer.add_scalar("val_loss", loss)
    print(f"val_loss={loss:.2f}")
distributed.destroy_process_group()
