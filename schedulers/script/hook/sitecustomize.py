"""Runs in a script's own Python, and passes on what the script logs to its trackers.

That Python may be old, and may lack DABO. So this file stands alone, imports only what Python has
already loaded, and touches a library only once the script imports it.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_PIPE = os.environ.get("DABO_REPORT_PIPE", "")
_WANTED = tuple(os.environ.get("DABO_REPORT_NAMES", "").split(","))
_MOST_NAMES = 200
_seen: "set[str]" = set()
_claimed: "set[str]" = set()
"""Names that a framework reports itself. Its loggers only echo them."""
_trainers: "list[Any]" = []


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


def _send(*fields: object) -> None:
    distributed: Any = sys.modules.get("torch.distributed")
    grouped = getattr(distributed, "is_initialized", bool)()
    ranks = [os.environ.get(name, "0") for name in ("RANK", "LOCAL_RANK")]
    if (grouped and distributed.get_rank()) or any(rank not in ("0", "-1") for rank in ranks):
        return
    line = "\t".join(" ".join(str(field).split()) for field in fields) + "\n"
    try:
        pipe = os.open(_PIPE, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:  # the trial is over
        return
    os.set_blocking(pipe, True)
    with os.fdopen(pipe, "wb") as stream:
        stream.write(line.encode("utf-8", "replace"))


def _flat(values: "Any", prefix: str = "") -> "Any":
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def _report(channel: str, values: "Any", **counters: "Any") -> None:
    """Only wanted values are read, since reading one may wait for a GPU."""
    fields: list[object] = []
    for name, value in _flat(values):
        if _letters(name).endswith(_WANTED):
            try:  # noqa: SIM105 (contextlib may not be loaded)
                fields += [name, float(value.item() if hasattr(value, "item") else value)]
            except (TypeError, ValueError, RuntimeError):
                pass
        elif name not in _seen and len(_seen) < _MOST_NAMES:
            _seen.add(name)
            fields += [name, ""]
    if fields:
        known = [(name, value) for name, value in counters.items() if value is not None]
        _send(
            "log",
            channel,
            *fields,
            *(part for name, value in known for part in (f"#{name}", value)),
        )


def _tracked(channel: str, values: "Any", step: "Any" = None) -> None:
    if not any(trainer.sanity_checking for trainer in _trainers):
        own = {name: value for name, value in _flat(values) if _letters(name) not in _claimed}
        _report(channel, own, step=step if step is None else float(step))


def _wrap(owner: "Any", name: str, after: "Any" = None, before: "Any" = None) -> None:
    """The listeners get the call's own arguments. A fault in one must not reach the script."""
    original = getattr(owner, name)

    def listen(listener: "Any", args: "Any", kwargs: "Any") -> None:
        try:
            if listener:
                listener(*args, **kwargs)
        except Exception as error:
            _send("note", f"could not listen to {name}: {error!r}")

    def wrapper(*args: "Any", **kwargs: "Any") -> "Any":
        listen(before, args, kwargs)
        result = original(*args, **kwargs)
        listen(after, args, kwargs)
        return result

    vars(wrapper).update(getattr(original, "__dict__", {}), __wrapped__=original, is_heard=True)
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(wrapper, attribute, getattr(original, attribute, name))
    setattr(owner, name, wrapper)


def _wandb(wandb: "Any") -> None:
    init, login = wandb.init, wandb.login

    def lacks_login(error: Exception) -> bool:
        lacks = any(words in _letters(str(error)) for words in ("noapikey", "notconfigured"))
        if lacks:
            _send("note", "Weights & Biases has no login, so the script's runs are kept offline")
        return lacks

    def quiet_login(*args: "Any", **kwargs: "Any") -> "Any":
        try:
            return login(*args, **kwargs)
        except wandb.errors.Error as error:
            if not lacks_login(error):
                raise
            return False

    def heard(data: "Any", step: "Any" = None, *_: "Any", **__: "Any") -> None:
        _tracked("wandb", data, step)

    def heard_init(*args: "Any", **kwargs: "Any") -> "Any":
        _send("tracker", "wandb")
        try:
            run = init(*args, **kwargs)
        except wandb.errors.Error as error:
            if not lacks_login(error):
                raise
            run = init(*args, **{**kwargs, "mode": "offline"})
        if not hasattr(run.log, "is_heard"):  # a disabled run has a `log` of its own
            _wrap(run, "log", heard)
            wandb.log = run.log if wandb.run is run else wandb.log
        return run

    _wrap(wandb.sdk.wandb_run.Run, "log", lambda run, *args, **kwargs: heard(*args, **kwargs))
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
        _tracked("tensorboard", {tag: scalar_value}, global_step)

    def scalars(
        writer: "Any", main_tag: str, tag_scalar_dict: "Any", *rest: "Any", **named: "Any"
    ) -> None:
        scalar(writer, main_tag, dict(tag_scalar_dict), *rest, **named)

    _wrap(module.SummaryWriter, "__init__", lambda *_, **__: _send("tracker", "tensorboard"))
    _wrap(module.SummaryWriter, "add_scalar", scalar)
    _wrap(module.SummaryWriter, "add_scalars", scalars)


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
        _tracked("mlflow", {key: value}, step or None)

    def batch(client: "Any", run_id: str, metrics: "Any" = (), *_: "Any", **__: "Any") -> None:
        for step in dict.fromkeys(each.step for each in metrics):
            _tracked("mlflow", {m.key: m.value for m in metrics if m.step == step}, step or None)

    _send("tracker", "mlflow")
    _wrap(module.MlflowClient, "log_metric", metric)
    _wrap(module.MlflowClient, "log_batch", batch)


def _lightning(package: "Any") -> None:
    reported: dict[str, Any] = {}

    def hooked(trainer: "Any", hook_name: str, *_: "Any", **__: "Any") -> None:
        if hook_name == "on_fit_start":
            _trainers[:] = [trainer]
            _send("tracker", "lightning")
        if hook_name in ("on_validation_end", "on_train_epoch_end") and trainer.state.fn == "fit":
            metrics = dict(trainer.callback_metrics)
            # It keeps the values of earlier epochs, until new ones take their place.
            new = {
                name: value for name, value in metrics.items() if reported.get(name) is not value
            }
            reported.update(metrics)
            if not trainer.sanity_checking:
                epoch, epochs = trainer.current_epoch + 1, trainer.max_epochs
                _report("lightning", new, epoch=epoch, epochs=epochs, step=trainer.global_step)

    def claim(module: "Any", name: str, *_: "Any", **__: "Any") -> None:
        if module._trainer is not None and module.trainer.state.fn == "fit" and _trainers:
            _claimed.update(_letters(name) + ending for ending in ("", "epoch", "step"))

    _wrap(sys.modules[f"{package.__name__}.trainer.call"], "_call_callback_hooks", hooked)
    _wrap(package.LightningModule, "log", before=claim)


def _transformers(module: "Any") -> None:
    def named(logs: "Any") -> "dict[str, Any]":
        """With the names that its trackers give to training values too."""
        own = {f"train/{name}": value for name, value in logs.items() if "eval" not in name}
        return {} if "train_runtime" in logs else {**own, **logs}

    def claim(trainer: "Any", logs: "Any", *_: "Any", **__: "Any") -> None:
        _claimed.update(map(_letters, [*logs, *named(logs)]))

    def heard(trainer: "Any", logs: "Any", *_: "Any", **__: "Any") -> None:
        state, values = trainer.state, named(logs)
        values.pop("epoch", None), values.pop("train/epoch", None)
        if state.global_step:  # before that, it is a check of the untrained model
            counters = {"epoch": state.epoch, "epochs": state.num_train_epochs}
            _report("transformers", values, step=state.global_step, **counters)

    _send("tracker", "transformers")
    _wrap(module.Trainer, "log", heard, claim)


def _keras(keras: "Any") -> None:
    def claim(callbacks: "Any", epoch: int, logs: "Any" = None) -> None:
        _claimed.update(map(_letters, logs or ()))

    def heard(callbacks: "Any", epoch: int, logs: "Any" = None) -> None:
        _report("keras", logs or {}, epoch=epoch + 1)

    _send("tracker", "keras")
    _wrap(keras.callbacks.CallbackList, "on_epoch_end", heard, claim)


def _argparse(argparse: "Any") -> None:
    def added(parser: "Any", *flags: str, **options: "Any") -> None:
        given = " ".join(["", *sys.argv, ""]).replace("=", " ")
        for flag in flags if options.get("type") is bool else ():
            if f" {flag} False " in given:
                advice = "compare the text in the script, or use ${args_no_boolean_flags}"
                _send("note", f"{flag}=False is true to argparse's type=bool: {advice}")

    _wrap(argparse._ActionsContainer, "add_argument", before=added)


_PATCHES: "dict[str, Callable[[Any], None]]" = {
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


class _PatchingFinder:
    """Lets the other finders find a library, and patches it once it has been run."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _PATCHES:
            return None
        finders = (
            each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")
        )
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec and hasattr(spec.loader, "exec_module") and not isinstance(spec.loader, type):
            _wrap(spec.loader, "exec_module", _patch)
        return spec


def _patch(module: "Any") -> None:
    _PATCHES.pop(module.__name__, id)(module)


def _hand_over() -> None:
    """To the `sitecustomize` that this one hides, if there is any."""
    here, ours = os.path.dirname(os.path.abspath(__file__)), sys.modules.pop(__name__)  # noqa: PTH100, PTH120
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]  # noqa: PTH100
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if _PIPE and __name__ == "sitecustomize":
    sys.meta_path.insert(0, _PatchingFinder())
    _hand_over()
