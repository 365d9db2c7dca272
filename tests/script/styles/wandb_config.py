import wandb

run = wandb.init(config={"x": 0.5}, mode="disabled")
for epoch in range(1, 7):
    print(f"val_loss={wandb.config.x + 1 / epoch:.1f}")
    wandb.log({"val": {"loss": wandb.config.x + 1 / epoch}})
