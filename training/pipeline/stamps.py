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
    elif path.read_text() != text:
        raise DaboError(
            f"{folder} was made with other settings or data (see {STAMP} in it): "
            f"delete it, or choose another {option}"
        )
    return hashlib.sha256(text.encode()).hexdigest()
