"""Two processes against one, over several seeds, so that "within noise" has a measure."""

import numpy as np
import pytest

from whosthat.records import read_record

pytestmark = pytest.mark.long
SEEDS = range(4)


def test_two_processes_score_within_the_spread_of_seeds(project):
    with project.editing_params() as params:
        recipe = dict(params["train"]["swift"]) | {"epochs": 3, "steps_per_epoch": 40}
        recipe["validate_on"] = ["familiar-moderate", "familiar-hard", "withheld-clean"]
        for processes in (1, 2):
            for seed in SEEDS:
                params["train"][f"p{processes}-{seed}"] = recipe | {
                    "processes": processes,
                    "seed": seed,
                }
    names = [[f"p{processes}-{seed}" for seed in SEEDS] for processes in (1, 2)]
    project.run("dvc", "repro", *(f"train@{name}" for row in names for name in row))
    one, two = np.array(
        [
            [np.mean(list(read_record(project.workspace.run(n)).validation.values())) for n in row]
            for row in names
        ]
    )
    print(f"one process {one.round(3)}, two {two.round(3)}")
    assert one.mean() > 0.8
    assert abs(one.mean() - two.mean()) <= 3 * np.sqrt((one.var(ddof=1) + two.var(ddof=1)) / 4)
