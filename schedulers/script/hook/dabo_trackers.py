"""Passes on what a script logs to its trackers, or its framework logs for it."""

import os
import sys

import dabo_wandb
from dabo_patching import around, listen
from dabo_reports import (
    CLAIMED,
    TRAINERS,
    hold,
    letters,
    release,
    report,
    send,
    stop_holding,
    tracked,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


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
    resumed_at = None

    def hooked(trainer: "Any", hook_name: str, *_: "Any", **options: "Any") -> None:
        nonlocal resumed_at
        if hook_name == "on_fit_start":
            TRAINERS[:] = [trainer]
            send("tracker", "lightning")
        elif hook_name == "on_train_start":
            resumed_at = trainer.global_step or None
            hold()
        elif hook_name == "on_train_batch_start":
            release()
        elif hook_name == "on_train_end":
            release()
            stop_holding()
        elif hook_name == "on_exception":
            stop_holding()
        elif hook_name in ("on_validation_end", "on_train_epoch_end") and trainer.state.fn == "fit":
            report_new(trainer)
            # It calls this hook twice: the second time for the callbacks that save.
            if hook_name == "on_train_epoch_end" and options.get("monitoring_callbacks", True):
                release(ends_epoch=True)

    def report_new(trainer: "Any") -> None:
        metrics = dict(trainer.callback_metrics)
        # It keeps the values of earlier epochs, until new ones take their place.
        new = {name: value for name, value in metrics.items() if reported.get(name) is not value}
        reported.update(metrics)
        if not trainer.sanity_checking and trainer.global_step != resumed_at:
            epoch, epochs = trainer.current_epoch + 1, trainer.max_epochs
            report("lightning", new, epoch=epoch, epochs=epochs, step=trainer.global_step)

    def claim(module: "Any", name: str, *_: "Any", **__: "Any") -> None:
        if module._trainer is not None and module.trainer.state.fn == "fit" and TRAINERS:
            CLAIMED.update(letters(name) + ending for ending in ("", "epoch", "step"))

    listen(sys.modules[f"{package.__name__}.trainer.call"], "_call_callback_hooks", hooked)
    listen(package.LightningModule, "log", before=claim)


def _transformers(module: "Any") -> None:
    began_at, ends_epoch = 0, False

    def named(logs: "Any") -> "dict[str, Any]":
        """With the names that its trackers give to training values too."""
        own = {f"train/{name}": value for name, value in logs.items() if "eval" not in name}
        return {} if "train_runtime" in logs else {**own, **logs}

    def claim(trainer: "Any", logs: "Any", *_: "Any", **__: "Any") -> None:
        CLAIMED.update(map(letters, [*logs, *named(logs)]))

    def heard(trainer: "Any", logs: "Any", *_: "Any", **__: "Any") -> None:
        state, values = trainer.state, named(logs)
        values.pop("epoch", None), values.pop("train/epoch", None)
        if state.global_step > began_at:  # or else it checks an untrained or a resumed model
            counters = {"epoch": state.epoch, "epochs": state.num_train_epochs}
            report("transformers", values, step=state.global_step, **counters)

    def begin(handler: "Any", args: "Any", state: "Any", *_: "Any", **__: "Any") -> None:
        nonlocal began_at
        began_at = state.global_step
        hold()

    def end_epoch(*_: "Any", **__: "Any") -> None:
        nonlocal ends_epoch
        ends_epoch = True

    def saved(*_: "Any", **__: "Any") -> None:
        """After a step that is an epoch's last, it may yet save for the epoch."""
        nonlocal ends_epoch
        if ends_epoch:
            ends_epoch = False
            release(ends_epoch=True)

    def train(original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        try:
            result = original(*args, **kwargs)
            release()
            return result
        finally:
            stop_holding()

    send("tracker", "transformers")
    listen(module.CallbackHandler, "on_train_begin", begin)
    listen(module.CallbackHandler, "on_step_begin", before=lambda *_, **__: release())
    listen(module.CallbackHandler, "on_epoch_end", end_epoch)
    listen(module.Trainer, "_maybe_log_save_evaluate", saved)
    around(module.Trainer, "train", train)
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


def _signal(signal: "Any") -> None:
    """A script that handles SIGTERM may exit with any status, as Lightning does with 0."""

    def unwrapped(original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        handler = original(*args, **kwargs)
        return getattr(handler, "_dabo_handler", handler)

    def install(original: "Any", signalnum: int, handler: "Any") -> "Any":
        def handle(*args: "Any") -> "Any":
            if os.getpid() == os.getsid(0):  # a script ends its own workers with it too
                send("signalled")
            return handler(*args)

        vars(handle)["_dabo_handler"] = handler
        is_heard = signalnum == signal.SIGTERM and callable(handler)
        return unwrapped(original, signalnum, handle if is_heard else handler)

    around(signal, "signal", install)
    around(signal, "getsignal", unwrapped)


PATCHES: "dict[str, Callable[[Any], None]]" = {
    "argparse": _argparse,
    "keras": _keras,
    "lightning.pytorch": _lightning,
    "mlflow.tracking.client": _mlflow,
    "pytorch_lightning": _lightning,
    "signal": _signal,
    "tensorboardX.writer": _tensorboard,
    "tf_keras": _keras,
    "torch.utils.tensorboard.writer": _tensorboard,
    "transformers.trainer": _transformers,
    "wandb": dabo_wandb.patch,
}
