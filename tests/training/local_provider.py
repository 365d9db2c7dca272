"""A Ray node provider whose one head node is this machine, so that `ray submit` needs no SSH."""

import shutil
import subprocess
from pathlib import Path

from ray.autoscaler.command_runner import CommandRunnerInterface
from ray.autoscaler.node_provider import NodeProvider
from ray.autoscaler.tags import STATUS_UP_TO_DATE, TAG_RAY_NODE_STATUS


class LocalRunner(CommandRunnerInterface):
    def run(self, cmd=None, **options):
        subprocess.run(["bash", "-c", cmd], cwd=Path.home(), check=True)

    def run_rsync_up(self, source, target, options=None):
        shutil.copy(source, Path(target).expanduser())


class LocalProvider(NodeProvider):
    def non_terminated_nodes(self, tag_filters):
        return ["head"]

    def node_tags(self, node_id):
        return {TAG_RAY_NODE_STATUS: STATUS_UP_TO_DATE}

    def internal_ip(self, node_id):
        return "127.0.0.1"

    external_ip = internal_ip

    def get_command_runner(self, *arguments, **options):
        return LocalRunner()
