"""Downloads the benchmarks from their publishers, once."""

import http.client
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from dabo._storage.atomic import replacing
from dabo.benchmarks.data.upstream import TASKSET_PREFIX
from dabo.errors import DaboError
from dabo.training.progress import progress_bar

TIMEOUT_SECONDS = 60
_TASKSET_HOME = "https://raw.githubusercontent.com/releaunifreiburg/DPL/main/data/taskset"
_TASKSET_FILES = [
    f"{TASKSET_PREFIX}imdb_{task}.json"
    for task in (
        "patch128_LSTM128_avg_bs64",
        "patch128_LSTM128_bs64",
        "patch128_LSTM128_embed128_bs64",
        "patch32_GRU128_bs128",
        "patch32_GRU64_avg_bs128",
        "patch32_IRNN64_relu_avg_bs128",
        "patch32_IRNN64_relu_last_bs128",
        "patch32_LSTM128_E128_bs128",
        "patch32_LSTM128_bs128",
        "patch32_VRNN128_tanh_bs128",
        "patch32_VRNN64_relu_avg_bs128",
        "patch32_VRNN64_tanh_avg_bs128",
    )
]
FILES = {
    "lcbench": {"data_2k_lw.zip": "https://ndownloader.figshare.com/files/21188598"},
    "pd1": {"pd1.tar.gz": "https://storage.googleapis.com/gresearch/pint/pd1.tar.gz"},
    "taskset": {name: f"{_TASKSET_HOME}/{name}" for name in _TASKSET_FILES},
}
_MAGIC = {".zip": b"PK", ".gz": b"\x1f\x8b"}


def fetch(suites: Sequence[str], folder: Path, mirror: str | None = None) -> list[Path]:
    """Put each suite's files in `folder/<suite>`. A `mirror` serves them all by file name."""
    if unknown := [suite for suite in suites if suite.lower() not in FILES]:
        raise DaboError(f"cannot fetch {unknown[0]!r}: choose from {', '.join(FILES)}")
    paths = []
    for suite in map(str.lower, suites):
        for name, url in FILES[suite].items():
            paths.append(folder / suite / name)
            if not paths[-1].exists():
                _download(f"{mirror.rstrip('/')}/{name}" if mirror else url, paths[-1])
    return paths


def _download(url: str, path: Path) -> None:
    """The file takes its name only once it is whole, so what is there can be trusted."""
    try:
        with (
            replacing(path) as partial,
            urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as reply,
            partial.open("w+b") as file,
        ):
            size = int(reply.headers.get("Content-Length", 0))
            with progress_bar(path.name, max(size, 1)) as advance:
                while block := reply.read(1 << 20):
                    file.write(block)
                    advance(file.tell())
            if file.tell() < size:
                raise OSError(f"the connection ended after {file.tell()} of {size} bytes")
            file.seek(0)
            if not file.read(512).lstrip().startswith(_MAGIC.get(path.suffix, b"[")):
                raise OSError(f"the reply is not a {path.suffix} file")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DaboError(f"could not download {url}: {error}. Save it as {path} instead") from None
