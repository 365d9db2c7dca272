"""Each folder of output notes its settings, so that a resumed run never mixes two of them."""

import hashlib
import json
from pathlib import Path
from typing import Any

from dabo._storage.atomic import replacing
from dabo.errors import DaboError

STAMP = "settings.json"


def stamp(folder: Path, settings: dict[str, Any], option: str) -> str:
    """Note the settings, or check that they are unchanged. Returns their digest."""
    path, text = folder / STAMP, json.dumps(settings, indent=2, sort_keys=True)
    if not path.exists():
        with replacing(path) as partial:
            partial.write_text(text)
    noted = path.read_text()
    try:
        same = _agree(json.loads(noted), json.loads(text))
    except ValueError:
        same = False
    if not same:
        raise DaboError(
            f"{folder} was made with other settings or data (see {STAMP} in it): "
            f"delete it, or choose another {option}"
        )
    return hashlib.sha256(noted.encode()).hexdigest()


def _agree(noted: Any, wanted: Any) -> bool:
    """A setting that a later release added is not among those noted."""
    if isinstance(noted, dict) and isinstance(wanted, dict):
        return all(_agree(value, wanted.get(key)) for key, value in noted.items())
    return bool(noted == wanted)
