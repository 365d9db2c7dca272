import sys

from tensorboardX import SummaryWriter

x = float(sys.argv[1].partition("=")[2])
with SummaryWriter() as writer:
    for epoch in range(1, 7):
        writer.add_scalars("val", {"loss": x + 1 / epoch, "accuracy": 0}, 100 * epoch)
