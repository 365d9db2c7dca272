"""What keeping a script's files costs beside a million others.

python -m dabo.benchmarks.live.script_files
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from dabo.schedulers.script.files import Workplace
from dabo.schedulers.script.listener import ScriptListener
from dabo.schedulers.script.process import Exit, Launch, ScriptProcess

_FOLDERS, _FILES_EACH, _REPEATS = 1000, 1000, 6
_SCRIPT = f"""
import time
model = bytes(10**6)
for step in range(20):
    for name in range({_FILES_EACH}):
        open(f"data/{{step}}/{{name}}", "rb").close()
    open("model", "wb").write(model)
    time.sleep(0.9)
    print(f"loss={{step}}")
"""


def trial_seconds(folder: Path, trial: Path, *, keeps_files: bool) -> float:
    trial.mkdir(parents=True)
    launch = Launch(
        [sys.executable, "-c", _SCRIPT],
        folder,
        dict(os.environ),
        ScriptListener("loss"),
        trial / "log",
        trial / "lock",
        place=Workplace(folder, trial) if keeps_files else None,
    )
    began, process = time.monotonic(), ScriptProcess(launch)
    while not isinstance(process.advance(), Exit):
        pass
    process.stop()
    assert (trial / "files" / "model").exists() == keeps_files
    return time.monotonic() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        folder, seconds = Path(top), {False: list[float](), True: list[float]()}
        for label in range(_FOLDERS):
            (folder / "data" / str(label)).mkdir(parents=True)
            for name in range(_FILES_EACH):
                os.close(os.open(f"{top}/data/{label}/{name}", os.O_CREAT))
        os.sync()
        for repeat in range(_REPEATS):
            for keeps in sorted(seconds, reverse=bool(repeat % 2)):  # so that a drift cancels
                trial = folder / "dabo-runs" / "sweep" / f"{keeps}{repeat}"
                seconds[keeps].append(trial_seconds(folder, trial, keeps_files=keeps))
        shares = [kept / plain - 1 for plain, kept in zip(*seconds.values(), strict=True)]
        error = statistics.stdev(shares) / len(shares) ** 0.5
        length = statistics.mean(seconds[False])
        print(
            f"{statistics.mean(shares):+.2%} ± {error:.2%} of a trial of {length:.1f} s", flush=True
        )


if __name__ == "__main__":
    main()
