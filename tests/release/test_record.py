from pathlib import Path

from dabo import read_record


def test_a_record_of_format_1_opens_whole():
    record = read_record(Path(__file__).parent / "data" / "record")
    settings = {"metric": "loss", "mode": "min", "max_t": 4, "budget": 10, "complete": True}
    assert settings.items() <= vars(record.settings).items()
    assert [(trial.fate, trial.step, len(trial.starts)) for trial in record.trials] == [
        ("never started", 0, 0),
        ("killed", 1, 1),
        ("killed", 1, 1),
        ("finished", 4, 2),
        ("never started", 0, 0),
        ("finished", 4, 2),
    ]
    for trial in record.trials:
        steps = range(1, trial.step + 1)
        assert [report.value for report in trial.reports] == [
            trial.config["x"] + 1 / step for step in steps
        ]
        assert trial.checkpoints == {step: f"checkpoint_{step - 1:06}" for step in steps}
    assert len(record.decisions) == 17
    assert record.decisions[-1].reason == "the budget was spent"
