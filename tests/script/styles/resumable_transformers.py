import os
import sys

import torch
from transformers import Trainer, TrainingArguments

STATE = os.environ["DABO_CHECKPOINT_DIR"]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, inputs, labels):
        return {"loss": self.weight.sum()}


data = [{"inputs": torch.zeros(1), "labels": 0}] * 4
arguments = TrainingArguments(
    STATE,
    num_train_epochs=3,
    per_device_train_batch_size=1,
    learning_rate=0.01,
    eval_strategy=sys.argv[1],
    eval_steps=2,
    eval_on_start=True,
    save_strategy="epoch",
    save_total_limit=1,
    report_to="none",
)
trainer = Trainer(Model(), arguments, train_dataset=data, eval_dataset=data)
trainer.train(resume_from_checkpoint=any(os.scandir(STATE)))
