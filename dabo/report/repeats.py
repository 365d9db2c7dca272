"""With `repeat`, the configurations by their means, and how close the runner-up is."""

import numpy as np

from dabo.record import Record
from dabo.report.snippets import as_json
from dabo.report.standing import Figures

MOST_LISTED = 30


def ranking_figures(record: Record) -> list[Figures] | None:
    """The winner first, then those with every repeat. The others' `mean` is an estimate."""
    if not record.settings.repeat:
        return None
    return [
        {
            "trial": record.trials[each.trial].name,
            "index": each.trial,
            "config": as_json(each.config),
            "mean": float(each.value),
            "complete": bool(each.complete),
            "values": [own and own[1].value for own in each.repeats],
        }
        for each in record.scoreboard.ranking[:MOST_LISTED]
    ]


def runner_up_sentence(ranking: list[Figures], key: str, mode: str) -> str:
    """Repeats are paired, so that an easy fold counts for neither."""
    if len(ranking) < 2 or not ranking[0]["complete"]:
        return ""
    winner, rival, sign = *ranking[:2], 1 if mode == "min" else -1
    pairs = zip(winner["values"], rival["values"], strict=True)
    gaps = np.array([sign * (other - own) for own, other in pairs if other is not None])
    where = f"{len(gaps)} of {len(winner['values'])} values of {key}"
    text = f"{rival['trial']} is {'behind' if gaps.mean() >= 0 else 'ahead'} by "
    text += f"{abs(gaps.mean()):.2g}"
    if not rival["complete"]:
        return f"{text}, on the {where} that it has run."
    if len(gaps) < 2:
        return f"{text}."
    error = gaps.std(ddof=1) / len(gaps) ** 0.5
    text += f" (standard error {error:.2g}), and better on {np.sum(gaps < 0)} of {len(gaps)}"
    return f"{text} values of {key}." + " That is too close to call." * bool(
        gaps.mean() < 2 * error
    )
