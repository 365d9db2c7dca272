"""`dabo bench`: the published tables and plots, and the data behind them."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from dabo.errors import DaboError

DATA = Path("dabo-data")


class _RunByDefault(TyperGroup):
    """`dabo bench FOLDER` is short for `dabo bench run FOLDER`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if named else ["run", *args])


def run(
    data: Annotated[Path, Argument(help="Curve tables, or what `fetch` downloaded.")] = DATA,
    only: Annotated[
        str | None,
        Option(
            help="Sections, with commas: regret, one_line, everyday, long_searches, "
            "open_space, optuna_pair, costs, resumes, winners, transfer, fronts, chances, "
            "calibration, extrapolation, stopping, survival, advice, ranges, speed. [default: all]"
        ),
    ] = None,
    task: Annotated[
        list[str] | None, Option(help="Suites or tasks (wildcards), 'tuning' or 'reporting'.")
    ] = None,
    unseen: Annotated[
        list[Path] | None, Option(help="A curve table that no network was trained on.")
    ] = None,
    peers: Annotated[
        str | None, Option(help="Peers, with commas, as in `dabo replay`. [default: six]")
    ] = None,
    budget: Annotated[int, Option(min=1, help="Steps for each replay.")] = 1000,
    replays: Annotated[
        int, Option(min=1, help="Replays of DABO for each suite: sets its tasks' seeds, up to 30.")
    ] = 36,
    peer_replays: Annotated[int, Option(min=1, help="The same for the peers.")] = 100,
    slow_replays: Annotated[int, Option(min=0, help="The same for ASHA-CQR, which is slow.")] = 3,
    forecasts: Annotated[int, Option(min=10, help="Forecasts scored for each suite.")] = 1000,
    model: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Other weights for DABO.")
    ] = None,
    extra: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="Other seeds, sizes and test scores."),
    ] = None,
    ablation: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A folder of ablated networks.")
    ] = None,
    jobs: Annotated[int | None, Option(min=1, help="Replays at once. [default: all cores]")] = None,
    cache: Annotated[Path | None, Option(help="Finished replays. [default: OUT/cache]")] = None,
    out: Annotated[Path, Option(help="Folder for the tables and plots.")] = Path("dabo-bench"),
    page: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A Markdown page whose marked tables to refresh."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure DABO and its peers, and write the tables and plots. This is the default."""
    from dabo.benchmarks import bench
    from dabo.benchmarks.figures import Figures, figures_json, figures_text, refresh_page
    from dabo.benchmarks.replay.methods import parse_methods
    from dabo.benchmarks.replay.runner import Runner
    from dabo.benchmarks.suites import read_suites, select_tasks

    sections = bench.parse_sections(only)
    rivals = [method.name for method in parse_methods(peers)] if peers else bench.DEFAULT_PEERS
    parse_methods("dabo", **({"model": model} if model else {}))
    needs_data = not set(sections) <= {"speed", "resumes"}
    if needs_data and not data.exists():
        raise DaboError(f"{data} does not exist: name a folder of tables, or `dabo bench fetch`")
    settings = bench.Bench(
        suites=select_tasks(read_suites(data), task or []) if needs_data else {},
        unseen={name: t for path in unseen or [] for name, t in read_suites(path).items()},
        runner=Runner(cache or out / "cache", jobs),
        out=out,
        peers=[name for name in rivals if name != "dabo"],
        budget=budget,
        replays=replays,
        peer_replays=peer_replays,
        slow_replays=slow_replays,
        forecasts=forecasts,
        model=model,
        extra=extra,
        ablation=ablation,
    )
    everything: Figures = {}
    for figures in bench.run_sections(settings, sections):
        everything |= figures
        if page:
            refresh_page(page, figures)
        if not as_json:
            typer.echo(figures_text(figures))
    typer.echo(figures_json(everything) if as_json else f"Tables and plots are in {out}")


def compare(
    data: Annotated[list[Path], Argument(help="Folders of curve tables that name tuning tasks.")],
    policy: Annotated[
        str, Option(help="A policy's name, changes to its fields, or both: 'paper,growth=0.5'.")
    ] = "default",
    against: Annotated[str, Option(help="The policy to compare it with, or 'asha'.")] = "default",
    model: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Weights. [default: the bundled]")
    ] = None,
    against_model: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="The same, for the other side.")
    ] = None,
    task: Annotated[
        list[str] | None, Option(help="Suites or tasks (wildcards). [default: tuning]")
    ] = None,
    pools: Annotated[int, Option(min=2, help="Searches of each family, on each side.")] = 120,
    trials: Annotated[float, Option(min=1, help="A search's budget, in full trials.")] = 10,
    samples: Annotated[
        int | None,
        Option(min=1, help="Search pools of this size, with no budget."),
    ] = None,
    stop_only: Annotated[
        bool, Option("--stop-only", help="No checkpoints: only finished trials count.")
    ] = False,
    earlier: Annotated[
        int, Option(min=0, help="Earlier runs, of other tasks, for both sides.")
    ] = 0,
    jobs: Annotated[int | None, Option(min=1, help="Processes. [default: all cores]")] = None,
    cache: Annotated[Path, Option(help="Finished replays.")] = Path("dabo-bench/cache"),
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Compare two policies, or two sets of weights, on the same pools of many replays."""
    from dabo.benchmarks import compare
    from dabo.benchmarks.figures import figures_json, figures_text
    from dabo.benchmarks.replay.runner import Runner
    from dabo.benchmarks.suites import read_suites, select_tasks

    ours = compare.Arm(compare.parse_policy(policy), model and model.resolve(), earlier)
    theirs, weights = None, against_model and against_model.resolve()
    if against.lower() != "asha":
        theirs = compare.Arm(compare.parse_policy(against), weights, earlier)
    elif weights:
        raise DaboError("ASHA has no weights: leave out --against-model")
    if ours == theirs:
        raise DaboError("both sides are the same: give --policy, --against or a model")
    suites = {name: tables for path in data for name, tables in read_suites(path).items()}
    families = select_tasks(suites, task or ["tuning"])
    terms = compare.Terms(pools, trials, samples, stop_only)
    figures = {"compare": compare.compare(families, (ours, theirs), terms, Runner(cache, jobs))}
    typer.echo(figures_json(figures) if as_json else figures_text(figures))


def fetch(
    suites: Annotated[
        list[str] | None, Argument(help="lcbench, pd1 or taskset. [default: all three]")
    ] = None,
    out: Annotated[Path, Option(help="The cache: files already there are kept.")] = DATA,
    mirror: Annotated[
        str | None, Option(help="An address that serves the same files by name.")
    ] = None,
) -> None:
    """Download the benchmarks from their publishers."""
    from dabo.benchmarks.data import fetch

    for path in fetch.fetch(suites or list(fetch.FILES), out, mirror):
        typer.echo(path)


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        cls=_RunByDefault,
        rich_markup_mode=None,
        help="Write the published tables and plots. `dabo bench FOLDER` implies `run`.",
    )
    group.command()(run)
    group.command()(compare)
    group.command()(fetch)
    app.add_typer(group, name="bench")
