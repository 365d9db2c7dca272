import argparse

import wandb

parser = argparse.ArgumentParser()
parser.add_argument("--x", type=float)
x = parser.parse_args().x
wandb.login()
wandb.init()
for epoch in range(1, 7):
    wandb.log({"train_loss": 1 / epoch})
    wandb.log({"val_loss": x + 1 / epoch, "epoch": epoch})
