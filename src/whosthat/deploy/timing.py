"""Latency of several implementations of one model, taken in turns."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

Key = TypeVar("Key")
Predictor = Callable[[np.ndarray], object]
ROUNDS, FEWEST_CALLS = 3, 2
# Idle worker threads of both runtimes spin for a while, and would slow the next in turn.
SETTLING_SECONDS = 0.1


def _durations(predict: Predictor, inputs: np.ndarray, seconds: float) -> list[float]:
    time.sleep(min(SETTLING_SECONDS, seconds))
    predict(inputs)
    durations, deadline = list[float](), time.perf_counter() + seconds
    while (started := time.perf_counter()) < deadline or len(durations) < FEWEST_CALLS:
        predict(inputs)
        durations.append(time.perf_counter() - started)
    return durations


def time_in_turns(
    predictors: Mapping[Key, Predictor], inputs: np.ndarray, seconds: float
) -> dict[Key, dict[str, float]]:
    """Taking turns spreads any drift in the machine's speed over all of them."""
    durations: dict[Key, list[float]] = {key: [] for key in predictors}
    for _ in range(ROUNDS):
        for key, predict in predictors.items():
            durations[key] += _durations(predict, inputs, seconds / ROUNDS)
    timings = {}
    for key, calls in durations.items():
        median, slow = np.quantile(calls, [0.5, 0.95])
        timings[key] = {
            "p50_ms": round(median * 1000, 3),
            "p95_ms": round(slow * 1000, 3),
            "images_per_s": round(len(inputs) / median, 1),
        }
    return timings
