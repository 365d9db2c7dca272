"""Passes on what a script gives Weights & Biases, and stands in for that service's sweeps."""

import os
import sys

from dabo_patching import listen
from dabo_reports import letters, report, send, tracked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def patch(wandb: "Any") -> None:
    _listen_to_runs(wandb)
    _replace_sweeps(wandb)


def _logged(data: "Any", step: "Any" = None, *_: "Any", **__: "Any") -> None:
    tracked("wandb", data, step)


def _defined(name: str, *args: "Any", **options: "Any") -> None:
    options.update(zip(("step_metric", "step_sync", "hidden", "summary", "goal"), args))
    if options.get("summary"):
        send("aggregate", name, options["summary"], options.get("goal") or "")


def _listen_to_runs(wandb: "Any") -> None:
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

    def heard_init(*args: "Any", **kwargs: "Any") -> "Any":
        send("tracker", "wandb")
        try:
            run = init(*args, **kwargs)
        except wandb.errors.Error as error:
            if not lacks_login(error):
                raise
            run = init(*args, **{**kwargs, "mode": "offline"})
        if not hasattr(run.log, "is_heard"):
            _listen_to_disabled(wandb, run)
        return run

    sdk = wandb.sdk
    listen(sdk.wandb_run.Run, "log", lambda run, *args, **kwargs: _logged(*args, **kwargs))
    listen(sdk.wandb_run.Run, "define_metric", lambda run, *args, **kw: _defined(*args, **kw))
    listen(sdk.wandb_summary.Summary, "update", lambda _, d: report("summary", d))
    wandb.init, wandb.login = heard_init, quiet_login


def _listen_to_disabled(wandb: "Any", run: "Any") -> None:
    """Such a run has methods of its own, and a plain dict for a summary."""
    import atexit

    for name, listener in ("log", _logged), ("define_metric", _defined):
        listen(run, name, listener)
        if wandb.run is run:
            setattr(wandb, name, getattr(run, name))
    atexit.register(report, "summary", run.summary)


def _replace_sweeps(wandb: "Any") -> None:
    """A trial calls the agent's function once. With DABO_SWEEP_FOUND, the sweep is only noted.

    Either way the script ends there: what follows would ask the service for the results.
    """
    sweeps: dict[str, Any] = {}

    def sweep(
        sweep: "Any", entity: "Any" = None, project: "Any" = None, *_: "Any", **__: "Any"
    ) -> str:
        given = {key: value for key, value in [("entity", entity), ("project", project)] if value}
        sweeps[f"dabo{len(sweeps)}"] = {**(sweep() if callable(sweep) else sweep), **given}
        return f"dabo{len(sweeps) - 1}"

    def agent(
        sweep_id: str,
        function: "Any" = None,
        entity: "Any" = None,
        project: "Any" = None,
        count: "Any" = None,
        *_: "Any",
        **__: "Any",
    ) -> None:
        if "DABO_SWEEP_FOUND" in os.environ:
            config = sweeps.get(str(sweep_id).rpartition("/")[2])
            _note({"config": config, "count": count, "has_function": function is not None})
        elif function is None:
            sys.exit("wandb.agent has no function: give this script itself to `dabo run`")
        else:
            send("tracker", "agent")
            function()
            wandb.finish()
        sys.exit()

    wandb.sweep, wandb.agent = sweep, agent


def _note(found: "Any") -> None:
    import json

    def plain(value: "Any") -> "Any":
        if not (hasattr(value, "tolist") or isinstance(value, range)):
            raise TypeError(f"a sweep may hold only text, numbers, lists and mappings: {value!r}")
        return list(value) if isinstance(value, range) else value.tolist()

    text = json.dumps(found, default=plain)
    with open(os.environ["DABO_SWEEP_FOUND"], "w") as file:
        file.write(text)
