"""Passes on what a script logs to its trackers, or its framework logs for it."""

import sys

from dabo_patching import listen
from dabo_reports import CLAIMED, TRAINERS, letters, report, send, tracked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _wandb(wandb: "Any") -> None:
    init, login = wandb.init, wandb.login

    def lacks_login(error: Exception) -> bool:
        lacks = any(words in letters(str(error)) for words in ("noapikey", "notconfigured"))
        if lacks:
            send("note", "Weights & Biases has no login, so the script's runs are kept offline")
        return lacks

    def quiet_login(*args: "Any", **kwargs: "Any") -> "Any":
        try:
            return login(*args, **kwargs)
        except wandb.errors.Error as error:
            if not lacks_login(error):
                raise
            return False

    def heard(data: "Any", step: "Any" = None, *_: "Any", **__: "Any") -> None:
        tracked("wandb", data, step)

    def heard_init(*args: "Any", **kwargs: "Any") -> "Any":
        send("tracker", "wandb")
        try:
            run = init(*args, **kwargs)
        except wandb.errors.Error as error:
            if not lacks_login(error):
                raise
            run = init(*args, **{**kwargs, "mode": "offline"})
        if not hasattr(run.log, "is_heard"):  # a disabled run has a `log` of its own
            listen(run, "log", heard)
            wandb.log = run.log if wandb.run is run else wandb.log
        return run

    listen(wandb.sdk.wandb_run.Run, "log", lambda run, *args, **kwargs: heard(*args, **kwargs))
    wandb.init, wandb.login = heard_init, quiet_login


def _tensorboard(module: "Any") -> None:
    def scalar(
        writer: "Any",
        tag: str,
        scalar_value: "Any",
        global_step: "Any" = None,
        *_: "Any",
        **__: "Any",
    ) -> None:
        tracked("tensorboard", {tag: scalar_value}, global_step)

    def scalars(
        writer: "Any", main_tag: str, tag_scalar_dict: "Any", *rest: "Any", **named: "Any"
    ) -> None:
        scalar(writer, main_tag, dict(tag_scalar_dict), *rest, **named)

    listen(module.SummaryWriter, "__init__", lambda *_, **__: send("tracker", "tensorboard"))
    listen(module.SummaryWriter, "add_scalar", scalar)
    listen(module.SummaryWriter, "add_scalars", scalars)


def _mlflow(module: "Any") -> None:
    """MLflow writes 0 for a step that was left out."""

    def metric(
        client: "Any",
        run_id: str,
        key: str,
        value: "Any",
        timestamp: "Any" = None,
        step: "Any" = None,
        *_: "Any",
        **__: "Any",
    ) -> None:
        tracked("mlflow", {key: value}, step or None)

    def batch(client: "Any", run_id: str, metrics: "Any" = (), *_: "Any", **__: "Any") -> None:
        for step in dict.fromkeys(each.step for each in metrics):
            tracked("mlflow", {m.key: m.value for m in metrics if m.step == step}, step or None)

    send("tracker", "mlflow")
    listen(module.MlflowClient, "log_metric", metric)
    listen(module.MlflowClient, "log_batch", batch)


def _lightning(package: "Any") -> None:
    reported: dict[str, Any] = {}

    def hooked(trainer: "Any", hook_name: str, *_: "Any", **__: "Any") -> None:
        if hook_name == "on_fit_start":
            TRAINERS[:] = [trainer]
            send("tracker", "lightning")
        if hook_name in ("on_validation_end", "on_train_epoch_end") and trainer.state.fn == "fit":
            metrics = dict(trainer.callback_metrics)
            # It keeps the values of earlier epochs, until new ones take their place.
            new = {
                name: value for name, value in metrics.items() if reported.get(name) is not value
            }
            reported.update(metrics)
            if not trainer.sanity_checking:
                epoch, epochs = trainer.current_epoch + 1, trainer.max_epochs
                report("lightning", new, epoch=epoch, epochs=epochs, step=trainer.global_step)

    def claim(module: "Any", name: str, *_: "Any", **__: "Any") -> None:
        if module._trainer is not None and module.trainer.state.fn == "fit" and TRAINERS:
            CLAIMED.update(letters(name) + ending for ending in ("", "epoch", "step"))

    listen(sys.modules[f"{package.__name__}.trainer.call"], "_call_callback_hooks", hooked)
    listen(package.LightningModule, "log", before=claim)


def _transformers(module: "Any") -> None:
    def named(logs: "Any") -> "dict[str, Any]":
        """With the names that its trackers give to training values too."""
        own = {f"train/{name}": value for name, value in logs.items() if "eval" not in name}
        return {} if "train_runtime" in logs else {**own, **logs}

    def claim(trainer: "Any", logs: "Any", *_: "Any", **__: "Any") -> None:
        CLAIMED.update(map(letters, [*logs, *named(logs)]))

    def heard(trainer: "Any", logs: "Any", *_: "Any", **__: "Any") -> None:
        state, values = trainer.state, named(logs)
        values.pop("epoch", None), values.pop("train/epoch", None)
        if state.global_step:  # before that, it is a check of the untrained model
            counters = {"epoch": state.epoch, "epochs": state.num_train_epochs}
            report("transformers", values, step=state.global_step, **counters)

    send("tracker", "transformers")
    listen(module.Trainer, "log", heard, claim)


def _keras(keras: "Any") -> None:
    def claim(callbacks: "Any", epoch: int, logs: "Any" = None) -> None:
        CLAIMED.update(map(letters, logs or ()))

    def heard(callbacks: "Any", epoch: int, logs: "Any" = None) -> None:
        report("keras", logs or {}, epoch=epoch + 1)

    send("tracker", "keras")
    listen(keras.callbacks.CallbackList, "on_epoch_end", heard, claim)


def _argparse(argparse: "Any") -> None:
    def added(parser: "Any", *flags: str, **options: "Any") -> None:
        given = " ".join(["", *sys.argv, ""]).replace("=", " ")
        for flag in flags if options.get("type") is bool else ():
            if f" {flag} False " in given:
                advice = "compare the text in the script, or use ${args_no_boolean_flags}"
                send("note", f"{flag}=False is true to argparse's type=bool: {advice}")

    listen(argparse._ActionsContainer, "add_argument", before=added)


PATCHES: "dict[str, Callable[[Any], None]]" = {
    "argparse": _argparse,
    "keras": _keras,
    "lightning.pytorch": _lightning,
    "mlflow.tracking.client": _mlflow,
    "pytorch_lightning": _lightning,
    "tensorboardX.writer": _tensorboard,
    "tf_keras": _keras,
    "torch.utils.tensorboard.writer": _tensorboard,
    "transformers.trainer": _transformers,
    "wandb": _wandb,
}
