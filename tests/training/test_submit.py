import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import yaml
from ray.autoscaler._private.util import fillout_defaults, prepare_config, validate_config
from ray.cluster_utils import Cluster
from safetensors import safe_open
from safetensors.torch import load_file

from dabo._models.dapfn.loading import load_network
from dabo.local_ray import loopback

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-own-machines.yaml"])
def test_rays_validator_accepts_the_cluster_file(name):
    config = prepare_config(yaml.safe_load((ROOT / name).read_text()))
    validate_config(config)
    for commands in (config["head_setup_commands"], config["worker_setup_commands"]):
        assert "~/dabo-source" in commands[0] and "pip install" in commands[0]
        assert "constraints.txt" in commands[0]
    if config["provider"]["type"] == "aws":
        assert all(
            node["node_config"]["ImageId"] for node in config["available_node_types"].values()
        )
    else:
        assert config["auth"]["ssh_private_key"]


@pytest.mark.slow
def test_ray_submit_trains_on_two_nodes(tmp_path, tiny_work):
    config = fillout_defaults(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    config["provider"] = {"type": "external", "module": "local_provider.LocalProvider"}
    del config["docker"]
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(config))
    with loopback():
        # As `ray up` would have left it. The home folder is a scratch one.
        Path.home().joinpath("ray_bootstrap_config.yaml").write_text(
            "cluster_name: dabo\nprovider: {type: local}\n"
        )
        node = {"num_cpus": 1, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=node)
        try:
            cluster.add_node(**node)
            variables = {
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "PYTHONPATH": str(Path(__file__).parent),
                "RAY_ADDRESS": cluster.address,
            }
            files = [tmp_path / "cluster.yaml", ROOT / "train.py"]
            options = ["--recipe=tiny", "--workers=2", f"--out={tmp_path / 'work'}"]
            command = ["ray", "submit", "--no-config-cache", *files, "--", *options]
            subprocess.run(command, env=os.environ | variables, check=True, timeout=800)
        finally:
            cluster.shutdown()
    # Each node has one CPU, so the two workers were on different nodes.
    together = load_network(tmp_path / "work/da-pfn.safetensors").state_dict()
    alone = load_network(tiny_work / "da-pfn.safetensors").state_dict()
    gaps = torch.cat([(together[name] - alone[name]).flatten() for name in alone])
    assert gaps.abs().mean() < 1e-3


@pytest.mark.slow
def test_a_killed_driver_resumes_to_the_same_weights(dabo, tmp_path):
    every = "--set=diffusion.optimisation={steps: 600, checkpoint_every: 50}"
    options = ["train", "--recipe=tiny", "--stage=corpus", "--stage=diffusion", every]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    command = [sys.executable, "-m", "dabo", *options, "--workers=1", f"--out={killed}"]
    state = killed / "task-diffusion/state.safetensors"
    with subprocess.Popen(command, start_new_session=True) as driver:
        while driver.poll() is None and not state.exists():
            time.sleep(0.01)
        os.killpg(driver.pid, signal.SIGKILL)
    with safe_open(state, "pt") as file:
        assert 50 <= json.loads(file.metadata()["state"])["step"] < 600
    resumed, unbroken = (
        load_file(dabo(*options, "--workers=0", "--out", out)["diffusion"]["path"])
        for out in (killed, whole)
    )
    torch.testing.assert_close(resumed, unbroken, atol=1e-3, rtol=0)
