"""Lightning, with Ray's own callback. Needs `pip install lightning`.

python examples/lightning_module.py --budget 150
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import lightning
import torch
from ray import tune
from ray.tune.integration.pytorch_lightning import TuneReportCheckpointCallback
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

import dabo
from dabo.local_ray import start_ray

EPOCHS = 15
SPACE = {
    "learning_rate": tune.loguniform(1e-5, 1e-1),
    "weight_decay": tune.loguniform(1e-4, 1.0),
    "width": tune.lograndint(16, 257),
}


class LightningClassifier(lightning.LightningModule):
    def __init__(self, config):
        super().__init__()
        self.config = config
        width = config["width"]
        self.network = nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))

    def training_step(self, batch):
        images, labels = batch
        return nn.functional.cross_entropy(self.network(images), labels)

    def validation_step(self, batch):
        self.log_dict({"loss": self.training_step(batch), "epoch": float(self.current_epoch)})

    def configure_optimizers(self):
        rate, decay = self.config["learning_rate"], self.config["weight_decay"]
        return torch.optim.AdamW(self.parameters(), lr=rate, weight_decay=decay)


def load_data():
    images, labels = load_digits(return_X_y=True)
    data = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels))
    return random_split(data, [0.7, 0.3], torch.Generator().manual_seed(0))


def train(config, data):
    trainer = lightning.Trainer(
        max_epochs=EPOCHS,
        callbacks=[TuneReportCheckpointCallback(["loss", "epoch"], on="train_epoch_end")],
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    loaders = DataLoader(data[0], batch_size=64, shuffle=True), DataLoader(data[1], batch_size=1024)

    # The callback only saves. Without `ckpt_path`, a resumed trial would start over.
    checkpoint = tune.get_checkpoint()
    with checkpoint.as_directory() if checkpoint else nullcontext() as folder:
        trainer.fit(
            LightningClassifier(config), *loaders, ckpt_path=folder and Path(folder, "checkpoint")
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--budget", type=int, help="epochs over all trials")
    budget = parser.parse_args().budget

    with start_ray(log_to_driver=False):
        tune.run(
            tune.with_parameters(train, data=load_data()),
            config=SPACE,
            num_samples=32,
            metric="loss",
            mode="min",
            scheduler=dabo.DABOScheduler(max_t=EPOCHS, budget=budget),
            reuse_actors=True,
            storage_path=str(Path("dabo-examples").resolve()),
            verbose=0,
        )
