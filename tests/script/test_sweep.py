"""Sweep files, and the commands that they make. No Ray is started."""

import json
import math
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dabo._space.space import Space
from dabo.cli import main
from dabo.schedulers.script.edits import refused_edits
from dabo.schedulers.script.hydra import overrides
from dabo.schedulers.script.sweep import read_sweep

HUGE = "{a: {min: 1, max: 1000000}, b: {min: 1, max: 1000000}}"
CONFIG = {"lr": 1e-05, "amp": True, "ema": False, "opt": {"name": "a b"}}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    Path("train.py").write_text("import json, os, sys; print(json.dumps([os.getcwd(), *sys.argv]))")


def write(**keys):
    usual = {"program": "train.py", "metric": "{name: loss}", "parameters": "{x: {min: 0, max: 9}}"}
    lines = [f"{key}: {value}\n" for key, value in (usual | keys).items() if value is not None]
    Path("sweep.yaml").write_text("".join(lines))
    return Path("sweep.yaml")


def samples(spec):
    """As DABO proposes them, and as Tune draws them."""
    config = read_sweep(write(parameters=f"{{x: {spec}}}")).space.config
    space, rng = Space(config), np.random.default_rng(0)
    yield [space.sample(rng)["x"] for _ in range(3000)]
    if hasattr(domain := config["x"], "sample"):
        yield [domain.sample(random_state=rng) for _ in range(3000)]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("{value: 1e-5}", [1e-5]),
        ("{distribution: constant, value: null}", [None]),
        ("{values: ['1e-5', 2024-01-01, 1e-3, [1, 2]]}", ["1e-5", "2024-01-01", 0.001, [1, 2]]),
        ("{min: 1, max: 3}", [1, 2, 3]),
        ("{distribution: int_uniform, min: 4, max: 4}", [4]),
        ("{distribution: q_uniform, min: 1, max: 3}", [1, 2, 3]),
        ("{distribution: q_uniform, min: 1, max: 30, q: 8}", [8, 16, 24]),
        ("{distribution: q_uniform, min: 0.25, max: 0.8, q: 0.25}", [0.25, 0.5, 0.75]),
        ("{distribution: q_log_uniform_values, min: 32, max: 96, q: 32}", [32, 64, 96]),
        ("{distribution: q_log_uniform, min: 0, max: 1.2}", [1, 2, 3]),
        ("{distribution: q_normal, mu: 10, sigma: 1, q: 5}", [5, 10, 15]),
        ("{distribution: q_log_normal, mu: 1, sigma: 0.1}", [2, 3, 4]),
        ("{distribution: q_beta, a: 2, b: 2, q: 0.5}", [0.0, 0.5, 1.0]),
        ("{parameters: {y: {values: [1, 2]}}}", [{"y": 1}, {"y": 2}]),
    ],
)
def test_discrete_distributions(spec, expected):
    for drawn in samples(spec):
        assert set(map(repr, drawn)) == set(map(repr, expected))


@pytest.mark.parametrize(
    ("spec", "scale", "quartiles"),
    [
        ("{min: 0, max: 4.0}", float, [1, 3]),
        ("{distribution: uniform, min: 0, max: 4}", float, [1, 3]),
        ("{distribution: log_uniform_values, min: 1e-5, max: '1e-1'}", math.log10, [-4, -2]),
        ("{distribution: log_uniform, min: -4, max: 0}", math.log, [-3, -1]),
        ("{distribution: inv_log_uniform, min: -4, max: 0}", math.log, [1, 3]),
        ("{distribution: inv_log_uniform_values, min: 1, max: 1e4}", math.log10, [1, 3]),
        ("{distribution: normal, mu: 5}", float, [4.33, 5.67]),
        ("{distribution: log_normal, sigma: 2}", math.log, [-1.35, 1.35]),
        ("{distribution: beta, a: 2, b: 1}", lambda x: 4 * x**2, [1, 3]),
        ("{values: [1, 2, 3], probabilities: [0.05, 0.3, 0.65]}", float, [2, 3]),
    ],
)
def test_continuous_distributions(spec, scale, quartiles):
    for drawn in samples(spec):
        assert np.quantile(list(map(scale, drawn)), [0.25, 0.75]) == pytest.approx(
            quartiles, abs=0.2
        )


def test_a_grid_has_every_cell_unless_run_cap_is_lower():
    parameters = "{a: {min: 1, max: 3}, b: {distribution: q_uniform, min: 0.15, max: 0.45, q: 0.1}}"
    sweep = read_sweep(write(method="grid", parameters=parameters))
    cells = [(cell["a"], cell["b"]) for cell in Space(sweep.space.config).grid()]
    assert cells == [(a, b) for a in (1, 2, 3) for b in (0.15, 0.25, 0.35)]
    assert (sweep.samples, sweep.notes) == (1, [])
    capped = read_sweep(write(method="grid", parameters=parameters, run_cap=4))
    assert (capped.samples, Space(capped.space.config).grid()) == (4, [])
    assert [read_sweep(write(run_cap=cap)).samples for cap in (None, 4, 40)] == [-1, 4, 10]


def test_what_is_ignored_is_named():
    sweep = read_sweep(
        write(
            metric="{name: acc, goal: maximize, target: 1}",
            parameters="{x: {distribution: log_uniform, min: 1e-5, max: 0.1, q: 2}}",
            method="bayes",
            project="p",
            description="d",
            early_terminate="{type: hyperband, min_iter: 3}",
            dabo="{max_t: 3, resources: {gpu: 0.5}}",
        )
    )
    ignored, grace, exponents = sweep.notes
    assert ignored == "ignoring description, parameters.x.q"
    assert "before step 3" in grace and sweep.variables == {"WANDB_PROJECT": "p"}
    assert sweep.arguments.pop("grace_period") == 3
    assert "x runs from 1.00001 to 1.10517" in exponents
    assert sweep.arguments == {"metric": "acc", "mode": "max", "goal": 1, "max_t": 3}
    assert sweep.resources == {"CPU": 1, "GPU": 0.5}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(encoding):
    clean = read_sweep(path := write())
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert read_sweep(path).identity == clean.identity


@pytest.mark.parametrize(
    ("macro", "expected"),
    [
        ("args", ["--lr=1e-05", "--amp=True", "--ema=False", "--opt={'name': 'a b'}"]),
        ("args_no_boolean_flags", ["--lr=1e-05", "--amp", "--opt={'name': 'a b'}"]),
        ("args_no_hyphens", ["lr=1e-05", "amp=True", "ema=False", "opt.name=a b"]),
        (
            "args_no_equals",
            ["--lr", "1e-05", "--amp", "True", "--ema", "False", "--opt", "{'name': 'a b'}"],
        ),
        ("args_append_hydra", ["+lr=1e-05", "+amp=True", "+ema=False", "+opt.name=a b"]),
        ("args_override_hydra", ["++lr=1e-05", "++amp=True", "++ema=False", "++opt.name=a b"]),
        ("args_json", [json.dumps(CONFIG)]),
        ("args_json_file", ["/trial/arguments.json"]),
    ],
)
def test_macros(macro, expected, monkeypatch):
    monkeypatch.setenv("DATA", "my data")
    words = [
        "${env}",
        "${interpreter}",
        "${program}",
        3,
        "${envvar:DATA}/${now:%H}",
        f"${{{macro}}}",
    ]
    command = read_sweep(write(command=json.dumps(words))).command
    fixed = [sys.executable, "train.py", "3", "my data/${now:%H}"]
    assert command.arguments(CONFIG, Path("/trial"), command.variables()) == fixed + expected


@pytest.mark.parametrize(
    ("program", "command", "expected"),
    [
        ("a.b", "${interpreter} -m ${program}", [sys.executable, "-m", "a.b"]),
        ("train.py", "${env} A=1 sh ${program}", ["/usr/bin/env", "A=1", "sh", "train.py"]),
        ("train.py", "${env} ${program}", ["./train.py"]),
        (None, "sh train.py", ["sh", "train.py"]),
    ],
)
def test_other_ways_to_name_the_script(program, command, expected):
    sweep = read_sweep(write(program=program, command=json.dumps([*command.split(), "${args}"])))
    assert sweep.command.arguments({}, Path(), {}) == expected


def test_the_pasted_command_runs_where_the_script_is_with_the_same_values(tmp_path):
    folder = tmp_path / "it's a $folder"
    folder.mkdir()
    sweep = write().rename(folder / "sweep.yaml")
    assert read_sweep(sweep).command.folder == tmp_path
    Path("train.py").rename(folder / "train.py")
    Path("train.py").touch()
    value = "a 'b' \"c\" $(touch hit) ${args}\n*"
    line = read_sweep(sweep).command.to_paste({"name": value}, folder)
    printed = subprocess.run(line, shell=True, capture_output=True, check=True).stdout
    assert json.loads(printed) == [str(folder), "train.py", f"--name={value}"]


def test_a_value_keeps_its_text_and_counts_once():
    values = "{x: {values: [no, fp16, 010, 1:30, 10, 1e-3, true, null, 10]}}"
    config = read_sweep(write(parameters=values, method="grid")).space.config
    assert config["x"]["grid_search"] == ["no", "fp16", "010", "1:30", 10, 0.001, True, None]
    assert read_sweep(write(dabo="{resumable: yes}")).resumable is True


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        3,
        1e-5,
        "",
        "a,b",
        "k=v",
        "010",
        "it's",
        "C:\\",
        "é [x]",
        " a",
        [1, "a,b", "null", [None]],
    ],
)
def test_hydra_reads_back_what_was_meant(value):
    from hydra.core.override_parser.overrides_parser import OverridesParser

    [word] = overrides({"a": {"b": value}}, "++")
    parsed = OverridesParser.create().parse_override(word)
    assert (parsed.key_or_group, repr(parsed.value())) == ("a.b", repr(value))


@pytest.mark.parametrize(
    "text", ["[64,64]", "[a, b]", "null", "1e-4", "true", "{a:1}", "'1'", "${lr}", "a\\,b"]
)
def test_hydra_gets_a_text_as_from_the_agent(text):
    assert list(overrides({"a": text})) == [f"a={text}"]


@pytest.mark.parametrize(
    ("hyperband", "settings", "grace"),
    [
        ("min_iter: 12, eta: 3", "", 12),
        ("max_iter: 27, s: 2", "", 3),
        ("max_iter: 8, s: 9, eta: 2", "", 1),
        ("min_iter: 12", "max_t: 5", 5),
        ("min_iter: 12", "grace_period: 2", 2),
        ("min_iter: 12", "time_attr: seconds", None),
    ],
)
def test_the_first_bracket_is_a_grace_period(hyperband, settings, grace):
    keys = {"early_terminate": f"{{type: hyperband, {hyperband}}}", "dabo": f"{{{settings}}}"}
    sweep = read_sweep(write(**keys))
    assert sweep.arguments.get("grace_period") == grace
    assert ("ignoring early_terminate" in sweep.notes) == (grace in (2, None))


def test_a_variable_is_never_written_out(monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "s3 cret")
    words = ["${interpreter}", "${program}", "--key=${envvar:TOKEN}", "${trial_dir}/m.pt"]
    line = read_sweep(write(command=json.dumps(words))).command.to_paste({}, tmp_path)
    assert "cret" not in line
    printed = subprocess.run(line, shell=True, capture_output=True, check=True).stdout
    assert json.loads(printed)[2:] == ["--key=s3 cret", f"{tmp_path}/again/m.pt"]


def test_the_same_text_in_another_folder_is_another_sweep():
    for name in "ab":
        Path(name).mkdir()
        Path(name, "train.py").touch()
        write().rename(f"{name}/sweep.yaml")
    assert read_sweep(Path("a/sweep.yaml")).identity != read_sweep(Path("b/sweep.yaml")).identity


@pytest.mark.parametrize(
    ("parameters", "refused"),
    [
        ("x: {values: [1, 20]}, n: {parameters: {c: {value: 1}}}", []),
        ("x: {value: 3}, n: {parameters: {c: {min: 1, max: 2}}}", []),
        ("x: {min: 0, max: 9}, n: {parameters: {c: {value: 2}}}", ["parameters.n.c"]),
        ("y: {min: 0, max: 9}, n: {parameters: {c: {value: 1}}}", ["parameters.x", "parameters.y"]),
    ],
)
def test_ranges_may_be_edited_but_not_constants_or_names(parameters, refused):
    before = read_sweep(write(parameters="{x: {min: 0, max: 9}, n: {parameters: {c: {value: 1}}}}"))
    now = read_sweep(write(parameters=f"{{{parameters}}}", run_cap=50))
    assert refused_edits(before.identity, now.identity) == refused


def test_a_sweep_file_is_not_overwritten():
    text = write().rename("sweep.json").read_text()
    assert "give another --out" in refusal("sweep.json", "--out", ".")
    assert Path("sweep.json").read_text() == text


def refusal(*arguments):
    with pytest.raises(SystemExit) as error:
        main(["run", *map(str, arguments)])
    assert "\n" not in error.value.code
    assert not Path("dabo-runs").exists()
    return error.value.code


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metric": "{name: [}"}, "line 2: this is not valid YAML"),
        ({"metric": None}, "metric must say what to optimise"),
        ({"metric": "{name: a, goal: lower}"}, "minimize or maximize, not 'lower'"),
        ({"program": None}, "program must name the script"),
        ({"program": "trian.py"}, "'trian.py' is neither in"),
        ({"program": "!!python/name:os.system"}, "not valid YAML"),
        ({"method": "tpe"}, "grid, random or bayes"),
        ({"run_cap": 0}, "run_cap must be a whole number"),
        ({"parameters": None}, "parameters must name what to tune"),
        ({"parameters": "{true: {value: 1}}"}, "read as True: put it in quotes"),
        ({"parameters": "{x: [1, 2]}"}, "'x' must be written as {values: [1, 2]}"),
        ({"parameters": "{x: {values: []}}"}, "one or more `values`"),
        ({"parameters": "{x: {values: !!set {a}}}"}, "only text, numbers, lists and mappings"),
        ({"parameters": "{x: {parameters: {y: {min: 1}}}}"}, "'x.y' lacks `max`"),
        ({"parameters": "{x: {min: 2, max: 1}}"}, "`min` (2) above `max` (1)"),
        ({"parameters": "{x: {min: low, max: 1}}"}, "a number for `min`, not 'low'"),
        ({"parameters": "{x: {distribution: loguniform}}"}, "unknown distribution 'loguniform'"),
        ({"parameters": "{x: {distribution: log_uniform_values, min: 0, max: 1}}"}, "above 0"),
        ({"parameters": "{x: {distribution: log_uniform, min: 1, max: 1000}}"}, "too large"),
        ({"parameters": "{x: {distribution: q_uniform, min: 1, max: 3, q: 8}}"}, "no multiple"),
        ({"parameters": "{x: {distribution: normal, sigma: 0}}"}, "`sigma` above 0"),
        ({"parameters": "{x: {values: [1, 2], probabilities: [1]}}"}, "as many `probabilities`"),
        ({"parameters": "{x: {min: 0.0, max: 1}}", "method": "grid"}, "needs its `values`"),
        ({"command": "python train.py"}, "command must be a list"),
        ({"parameters": "{x: {value: 1}, x: {value: 2}}"}, "line 3 names 'x' again"),
        ({"parameters": HUGE, "method": "grid"}, "1,000,000,000,000 cells"),
        ({"dabo": "{repeat: {x: [1, 2]}}"}, "take it out of parameters"),
        ({"dabo": "{trial_timeout_s: soon}"}, "number of seconds"),
        ({"command": "['${args}']"}, "a program before its arguments"),
        ({"command": "[python, '${arg}']"}, "unknown macro ${arg}"),
        ({"command": "[sh, -c, 'train ${args}']"}, "an item of its own"),
        ({"command": "[no-such-program, '${args}']"}, "'no-such-program', which is no executable"),
        ({"command": "[sh, '${envvar:NOT_SET}', '${args}']"}, "NOT_SET, which is not set"),
        ({"dabo": "{maxt: 3}"}, "dabo.maxt is no setting"),
        ({"dabo": "{max_t: -3}"}, "max_t must be a positive number"),
        ({"dabo": "{max_t: epochs}"}, "a key of the configuration, which has x"),
        ({"dabo": "{max_failures: many}"}, "max_failures must be a whole number"),
        ({"early_terminate": "{type: hyperband}"}, "positive numbers for min_iter"),
        ({"dabo": "{budget: lots}"}, "budget must be a positive number"),
        ({"dabo": "{baseline: {y: 1}}"}, "baseline has 'y', but the space has only x"),
        ({"dabo": "{constraints: [ms < 20]}"}, "<= or >=, and a number"),
        ({"dabo": "{resumable: maybe}"}, "true or false"),
        ({"dabo": "{resources: {gpu: one}}"}, "must give amounts"),
    ],
)
def test_a_bad_sweep_gets_one_line(keys, message):
    assert message in refusal(write(**keys))


def test_bad_options_get_one_line():
    assert "cannot read missing.yaml" in refusal("missing.yaml")
    assert "calls no wandb.agent" in refusal("train.py")
    Path("list.yaml").write_text("[1]")
    assert "must have the keys" in refusal("list.yaml")
    assert "takes no arguments" in refusal(write(), "extra")
    assert 'such as "40h"' in refusal(write(), "--budget", "40 weeks")
    assert "on a shared disk" in refusal(write(), "--out", "s3://bucket/run")
    assert "budget must be a positive" in refusal(write(), "--budget", 0)
    assert "give another --out" in refusal(write(), "--out", "train.py")
    assert "HOST:PORT" in refusal(write(), "--address", "nowhere")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Ray cluster answers" in refusal(write(), "--address", address)
