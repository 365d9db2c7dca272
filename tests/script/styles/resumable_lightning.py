import os
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

STATE = Path(os.environ["DABO_CHECKPOINT_DIR"])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def training_step(self, batch):
        return (self.weight**2).sum()

    def validation_step(self, batch):
        self.log("loss", self.weight.sum(), batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01, momentum=0.9)


data = torch.utils.data.DataLoader(torch.zeros(4))
saver = ModelCheckpoint(STATE, filename="last", enable_version_counter=False)
trainer = lightning.Trainer(
    max_epochs=3, callbacks=[saver], logger=False, val_check_interval=float(sys.argv[1])
)
trainer.fit(Model(), data, data, ckpt_path=next(STATE.glob("last.ckpt"), None))
