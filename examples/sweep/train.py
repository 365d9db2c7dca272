"""A script with flags that prints its loss. It imports neither Ray nor DABO.

dabo run examples/sweep/sweep.yaml
"""

import argparse
import os
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--momentum", type=float, default=0.9)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--epochs", type=int, default=20)
args = parser.parse_args()

rng = np.random.default_rng(0)
inputs = rng.uniform(-2, 2, (3000, 4))
targets = np.sin(inputs[:, 0] * inputs[:, 1]) + np.abs(inputs[:, 2])
features = np.tanh(inputs @ rng.normal(size=(4, args.width)) + rng.normal(size=args.width))
weights, velocity, done = np.zeros(args.width), np.zeros(args.width), 0

# Only `resumable: true` needs the lines that use `state`.
folder = os.environ.get("DABO_CHECKPOINT_DIR")
state = Path(folder, "state.npz") if folder else None
if state and state.exists():
    with np.load(state) as saved:
        weights, velocity, done = saved["weights"], saved["velocity"], int(saved["epoch"])

for epoch in range(done + 1, args.epochs + 1):
    for batch in np.random.default_rng(epoch).permutation(2000).reshape(-1, 50):
        errors = features[batch] @ weights - targets[batch]
        velocity = args.momentum * velocity + features[batch].T @ errors / len(batch)
        weights = weights - args.lr * velocity
    loss = np.mean((features[2000:] @ weights - targets[2000:]) ** 2)
    if state:
        np.savez(state, weights=weights, velocity=velocity, epoch=epoch)
    print(f"Epoch {epoch}/{args.epochs}  val_loss={loss:.5f}")
