import sys

import torch
from transformers import Trainer, TrainingArguments

x = float(sys.argv[1].partition("=")[2])


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def forward(self, inputs, labels):
        return {"loss": 0 * self.weight.sum() + x + 1 / (trainer.state.epoch or 1)}


data = [{"inputs": torch.zeros(1), "labels": 0}] * 2
schedule = {"num_train_epochs": 6, "eval_strategy": "epoch", "eval_on_start": True}
arguments = TrainingArguments("out", **schedule, report_to="tensorboard", save_strategy="no")
trainer = Trainer(Model(), arguments, train_dataset=data, eval_dataset=data)
trainer.train()
trainer.evaluate()
