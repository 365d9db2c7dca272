"""Hugging Face's `Trainer.hyperparameter_search`. Needs `pip install transformers accelerate`.

python examples/huggingface_trainer.py --budget 60

A small BERT reads scikit-learn's digits as 64 tokens, so nothing is downloaded.
"""

import argparse
from pathlib import Path

from ray import tune
from sklearn.datasets import load_digits
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import dabo
from dabo.local_ray import start_ray

EPOCHS = 8
SPACE = {"learning_rate": tune.loguniform(1e-5, 3e-2), "weight_decay": tune.loguniform(1e-4, 1.0)}


def new_model():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = BertConfig(vocab_size=17, num_hidden_layers=1, num_labels=10, **sizes)
    return BertForSequenceClassification(config)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--budget", type=int, help="epochs over all trials")
    parser.add_argument("--samples", type=int, default=32)
    options = parser.parse_args()
    rows = [
        {"input_ids": pixels.astype(int).tolist(), "labels": int(digit)}
        for pixels, digit in zip(*load_digits(return_X_y=True), strict=True)
    ]
    # Trainer hands Tune a checkpoint only where an evaluation and a save fall on the same step.
    arguments = TrainingArguments(
        "trainer-output",
        num_train_epochs=EPOCHS,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=1,
        per_device_train_batch_size=64,
        per_device_eval_batch_size=256,
        disable_tqdm=True,
    )
    trainer = Trainer(
        model_init=new_model, args=arguments, train_dataset=rows[:768], eval_dataset=rows[-256:]
    )

    with start_ray(log_to_driver=False):
        best = trainer.hyperparameter_search(
            hp_space=lambda _: SPACE,
            n_trials=options.samples,
            direction="minimize",
            backend="ray",
            # Trainer reports the loss as "objective", and passes no metric or mode on to Tune.
            scheduler=dabo.DABOScheduler("objective", "min", max_t=EPOCHS, budget=options.budget),
            reuse_actors=True,
            storage_path=str(Path("dabo-examples").resolve()),
            progress_reporter=None,
            verbose=0,
        )
    print(best.hyperparameters, best.objective)
