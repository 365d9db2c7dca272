"""`dabo train` for `ray submit cluster.yaml train.py -- OPTIONS`."""

import sys
from pathlib import Path

from dabo.cli import main

LAUNCHER_FILE = Path.home() / "ray_bootstrap_config.yaml"  # `ray up` leaves it on the head node

if __name__ == "__main__":
    on_head = LAUNCHER_FILE.exists() and "cluster_name" in LAUNCHER_FILE.read_text()
    main(["train", *(["--address", "auto"] if on_head else []), *sys.argv[1:]])
