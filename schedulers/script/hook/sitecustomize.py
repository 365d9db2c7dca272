"""Runs in a script's own Python, and passes on what the script logs and writes.

That Python may be old, and may lack DABO. So this folder stands alone, imports only `fcntl` and
what Python has already loaded, and touches a library only once the script imports it.
"""

import os
import sys


def _install() -> None:
    from dabo_patching import PatchingFinder
    from dabo_trackers import PATCHES

    if "DABO_LEDGER" in os.environ:
        import dabo_savers
        from dabo_ledger import Ledger
        from dabo_reports import send
        from dabo_writes import Writes

        writes = Writes(Ledger(*os.environ["DABO_LEDGER"].split("\n")))
        writes.install()
        send("hooked")
        PATCHES.update(dabo_savers.patches(writes))
    sys.meta_path.insert(0, PatchingFinder(PATCHES))


def _hand_over() -> None:
    """To the `sitecustomize` that this one hides, if there is any."""
    here, ours = os.path.dirname(os.path.abspath(__file__)), sys.modules.pop(__name__)
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    for name, module in list(sys.modules.items()):
        if name.startswith("dabo_") and os.path.dirname(module.__file__ or "") == here:
            del sys.modules[name]
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if os.environ.get("DABO_REPORT_PIPE") and __name__ == "sitecustomize":
    _install()
    _hand_over()
