"""Runs a sweep through Ray Tune, under `DABOScheduler`."""

import json
import logging
import math
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.search import BasicVariantGenerator

from dabo._history.constraints import parse_constraints
from dabo._history.durations import parse_budget
from dabo._history.settings import TRAINING_TIME
from dabo._ray.samples import set_num_samples
from dabo.errors import DaboError
from dabo.local_ray import start_ray
from dabo.record import Record
from dabo.report.commands import LAUNCH_FILE
from dabo.schedulers.script.files import discard, has_kept
from dabo.schedulers.script.folder import claimed, script_has_changed
from dabo.schedulers.script.progress import SweepProgress, say
from dabo.schedulers.script.sweep import Sweep
from dabo.schedulers.script.trainable import Script, ScriptTrainable
from dabo.schedulers.tune import DABOScheduler

_TIME_TO_STOP = 120
_TUNE_LOGGERS = ("tune", "execution.tune_controller", "analysis.experiment_analysis", "utils.util")


@dataclass
class Options:
    """Those of `dabo run`."""

    out: Path
    budget: float | str | timedelta | None = None
    workers: int | None = None
    address: str | None = None
    retry_failed: bool = False

    def __post_init__(self) -> None:
        if self.out.parts[:1] and self.out.parts[0].endswith(":"):
            raise DaboError("--out must be a folder; on a cluster, one on a shared disk")
        self.out = self.out.expanduser().resolve()


def run_sweep(sweep: Sweep, options: Options, launch: dict[str, Any]) -> Record:
    """Start the sweep, or go on with it. `launch` tells a report how the user ran it."""
    out, budget, workers, address = options.out, options.budget, options.workers, options.address
    arguments: dict[str, Any] = sweep.arguments | ({} if budget is None else {"budget": budget})
    DABOScheduler(**arguments)  # refuses wrong ones
    # The trainable times its script itself. It may wait twice in a step, and then to stop it.
    if timeout := arguments.get("trial_timeout_s"):
        arguments["trial_timeout_s"] = 2 * timeout + _TIME_TO_STOP
    scheduler = DABOScheduler(**arguments, pause=sweep.resumable, delete_checkpoints=True)
    bundle, cpus, environment = sweep.resources or {"CPU": 1}, None, None
    if address:
        _check_reachable(address)
    else:
        sweep.command.check_executable()
        # A script that asks for nothing may well take the whole machine.
        workers = workers or (None if sweep.resources else 1)
        cpus = math.ceil(workers * bundle.get("CPU", 1)) if workers else None
        environment = _thread_limit(sweep, workers) | dict(os.environ)
    others = [constraint.metric for constraint in parse_constraints(arguments.get("constraints"))]
    others += arguments.get("objectives", {})
    script = Script(
        sweep.command,
        out,
        arguments["metric"],
        [name for name in dict.fromkeys(others) if name != TRAINING_TIME],
        arguments.get("time_attr", "training_iteration"),
        arguments.get("max_t"),
        sweep.resumable,
        environment,
        sweep.command.variables(),
        sweep.variables,
        timeout,
        unfinished_may_win=sweep.resumable or arguments.get("score") == "best",
        own_output=frozenset(os.fstat(stream).st_ino for stream in (1, 2)),
    )
    with claimed(out, sweep.identity) as (resumes, notes), _attached(sweep, out):
        (out / LAUNCH_FILE).write_text(
            json.dumps(launch | {"budget": parse_budget(budget)}, indent=2)
        )
        changed = script_has_changed(out, sweep.source) and resumes
        notes += ["the script has changed, and its earlier results still count"] * changed
        say(
            *(f"dabo: {note}" for note in sweep.notes + notes),
            f"{'Resuming' if resumes else 'Starting'} {out}; scripts run in {sweep.command.folder}",
        )
        with start_ray(cpus, address=address or "local", log_to_driver=False), _quiet_tune():
            _check_fits(bundle, may_grow=bool(address))
            samples = BasicVariantGenerator(
                max_concurrent=workers or 0, random_state=arguments.get("seed")
            )
            tune.run(
                tune.with_parameters(ScriptTrainable, script=script),
                config=sweep.space.config,
                num_samples=sweep.samples,
                scheduler=scheduler,
                search_alg=samples,
                resources_per_trial=tune.PlacementGroupFactory([bundle]),
                checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=int(sweep.resumable)),
                reuse_actors=True,
                storage_path=str(out.parent),
                name=out.name,
                trial_dirname_creator=lambda trial: trial.trial_id,
                callbacks=[
                    _KeepLimits(samples, None if sweep.space.is_grid else sweep.samples),
                    SweepProgress(scheduler, sweep.space.varied),
                    _DiscardLosers(scheduler, out),
                ],
                resume=resumes and ("AUTO+ERRORED" if options.retry_failed else "AUTO"),
                raise_on_failed_trial=False,
                verbose=0,
            )
    discard_losers(scheduler.record, out)
    if failed := sum(trial.fate == "failed" for trial in scheduler.record.trials):
        option = "retry_failed=True" if "call" in launch else "--retry-failed"
        say(f"dabo: {failed:,} of the trials failed: {option} runs them again")
    return scheduler.record


@contextmanager
def _attached(sweep: Sweep, out: Path) -> Iterator[None]:
    """A function may hold secrets, so only its user can read it, and it is not left behind."""
    try:
        for name, content in sweep.attachments.items():
            (out / name).touch(0o600)
            (out / name).write_bytes(content)
        yield
    finally:
        for name in sweep.attachments:
            (out / name).unlink(missing_ok=True)


def discard_losers(record: Record, out: Path) -> None:
    """A resumable trial's files are kept at each pause, since nobody knows yet if it will win."""
    for trial in record.trials if record.settings.score != "best" else []:
        lost = trial.final and trial.fate in ("killed", "diverged") and not trial.checkpoints
        if lost and has_kept(out / trial.id):
            discard(out / trial.id)


class _DiscardLosers(tune.Callback):
    def __init__(self, scheduler: DABOScheduler, out: Path) -> None:
        self._scheduler, self._out = scheduler, out

    def on_trial_complete(self, *args: Any, **info: Any) -> None:
        discard_losers(self._scheduler.record, self._out)


class _KeepLimits(tune.Callback):
    """A restore brings back the earlier run's numbers of workers and of samples."""

    def __init__(self, samples: BasicVariantGenerator, count: int | None) -> None:
        self._samples, self._workers, self._count = samples, samples.max_concurrent, count

    def setup(self, *args: Any, **info: Any) -> None:
        self._samples.max_concurrent = self._workers
        if self._count:
            set_num_samples(self._samples, self._count)


def _thread_limit(sweep: Sweep, workers: int | None) -> dict[str, str]:
    if not sweep.resources and workers == 1:
        return {}
    share = sweep.resources.get("CPU") or (os.cpu_count() or 1) / (workers or math.inf)
    return {"OMP_NUM_THREADS": str(max(1, int(share)))}


def _check_reachable(address: str) -> None:
    """Ray would try for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdigit():
        raise DaboError("--address must be `auto` or HOST:PORT, on a machine of the cluster")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise DaboError(f"no Ray cluster answers at {address} ({error})") from None


def _check_fits(bundle: dict[str, float], *, may_grow: bool) -> None:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(all(node.get(name, 0) >= n for name, n in bundle.items()) for node in nodes):
        asked = " and ".join(f"{n:g} {name}" for name, n in bundle.items())
        if not may_grow:
            raise DaboError(f"dabo.resources asks for {asked}, which this machine does not have")
        say(f"dabo: waiting for a node with {asked}")


@contextmanager
def _quiet_tune() -> Iterator[None]:
    """Tune's tracebacks and advice are for those who wrote a trainable. Ctrl-C keeps its answer."""

    def is_wanted(line: logging.LogRecord) -> bool:
        return line.getMessage().startswith("Stop signal")

    loggers = [logging.getLogger(f"ray.tune.{name}") for name in _TUNE_LOGGERS]
    for logger in loggers:
        logger.addFilter(is_wanted)
    try:
        with patch.dict(os.environ, RAY_AIR_NEW_OUTPUT="0"):  # the new output is never silent
            yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_wanted)
