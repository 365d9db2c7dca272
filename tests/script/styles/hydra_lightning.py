import hydra
import lightning
import torch
from lightning.pytorch.loggers import TensorBoardLogger


class Model(lightning.LightningModule):
    def __init__(self, x):
        super().__init__()
        self.x, self.weight = x, torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch):
        return self.weight.sum()

    def validation_step(self, batch):
        self.log("val_loss", self.x + 1 / (self.current_epoch + 1), prog_bar=True, batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@hydra.main(version_base=None)
def main(config):
    data = torch.utils.data.DataLoader(torch.zeros(2))
    trainer = lightning.Trainer(max_epochs=6, logger=TensorBoardLogger("logs"))
    trainer.fit(model := Model(config.x), data, data)
    trainer.validate(model, data)


main()
