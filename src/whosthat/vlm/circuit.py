"""The circuit from picture to name: which components carry it, tested on other species."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from whosthat.cache import Arrays
from whosthat.config.vlm import CircuitSettings, TaughtStudy, Teaching, VlmParams
from whosthat.errors import WhosthatError
from whosthat.storage import write_bundle
from whosthat.vlm.features import BatchCache
from whosthat.vlm.gallery import Gallery, drawn, exposures_of
from whosthat.vlm.generative import Generative
from whosthat.vlm.model import NAMING, NAMING_START, Vlm
from whosthat.vlm.patching import Pairs, components_of, flow_of, restored
from whosthat.vlm.teaching import teach_adapter
from whosthat.workspace import Workspace

ENOUGH = 0.9  # of the logit difference, on the pairs that choose the components
NamePair = tuple[str, str]


@torch.no_grad()
def name_logits(vlm: Vlm, pictures: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Of their first tokens, which names may share."""
    states = vlm.decoded(vlm.decoder_inputs(pictures, NAMING, NAMING_START))[:, -1].float()
    return (states @ vlm.network.lm_head.weight[vlm.first_tokens(names)].float().T).cpu().numpy()


class Bench:
    """One model, on pairs of the gallery's pictures."""

    def __init__(
        self, workspace: Workspace, study: TaughtStudy, style: str, adapter: Path | None
    ) -> None:
        self.vlm, self._gallery = (
            Generative(study.model, adapter),
            Gallery(workspace, study.gallery),
        )
        self._cache, self._style = BatchCache(workspace, self.vlm, __name__), style

    def _pixels(self, names: Sequence[str]) -> np.ndarray:
        return self._gallery.pixels(self._style, names, self.vlm.settings.size)

    def pairs(self, teaching: Teaching, seed: int) -> list[NamePair]:
        """Of taught species that it names. None is in two, and their first tokens differ."""
        names = self._gallery.having(self._style)
        taught = drawn(
            exposures_of(self._gallery.names, teaching).keys() & names, len(names), seed + 1
        )
        token = dict(zip(names, self.vlm.first_tokens(names), strict=True))
        logits = self._cache.in_batches(
            "Naming",
            taught,
            self._pixels,
            lambda p, _: {"logits": name_logits(self.vlm, p, names)},
            names,
        )["logits"]
        guesses = (token[names[best]] for best in logits.argmax(axis=1))
        named = [
            *{
                token[n]: n for n, guess in zip(taught, guesses, strict=True) if token[n] == guess
            }.values()
        ]
        if len(named) < 4:
            raise WhosthatError(
                f"the model names only {len(named)} species, and a circuit needs four. "
                "Teach it for more steps."
            )
        return list(zip(named[::2], named[1::2], strict=False))

    def measure(
        self, job: str, pairs: list[NamePair], compute: Callable[[Pairs], Arrays], *given: object
    ) -> Arrays:
        def batch(pictures: np.ndarray, part: Sequence[NamePair]) -> Arrays:
            own = Pairs(self.vlm, pictures, np.array([*map(self.vlm.first_tokens, part)]))
            return own.ends() | compute(own)

        return self._cache.in_batches(
            job, pairs, lambda part: np.stack([*map(self._pixels, part)]), batch, *given
        )

    def ranked(self, pairs: list[NamePair]) -> pd.DataFrame:
        """Each component's `attribution`, as a share of the logit difference."""
        found = self.measure("Attributing", pairs, lambda own: {"each": own.attributions()})
        shares = found["each"].mean(axis=0) / (found["first"] - found["second"]).mean()
        return components_of(self.vlm).assign(attribution=shares.astype(float))

    def patching(self, pairs: list[NamePair], sets: np.ndarray) -> Arrays:
        def each_set(own: Pairs) -> Arrays:
            return {"patched": np.stack([*map(own.patched, sets)], axis=1)}

        return self.measure("Patching components", pairs, each_set, sets)


def _sets(components: pd.DataFrame, settings: CircuitSettings) -> np.ndarray:
    """(shares, 1 + random sets, components). A random set has as many heads, and as many MLPs."""
    places = components["attribution"].rank(ascending=False, method="first").to_numpy()
    rng, is_mlp, sets = np.random.default_rng(settings.seed), components["head"].to_numpy() < 0, []
    for share in sorted(settings.shares):
        own = np.tile(places <= max(1, int(share * len(places))), (1 + settings.random_sets, 1))
        for kind in (is_mlp, ~is_mlp):
            own[1:, kind] = rng.permuted(own[1:, kind], axis=1)
        sets.append(own)
    return np.stack(sets)


def _in_layers(components: pd.DataFrame, layers: tuple[int, int]) -> float:
    """Their share of all the positive attribution."""
    positive = components["attribution"].clip(lower=0)
    return float(positive[components["layer"].between(*layers)].sum() / positive.sum())


def _known_answer(
    workspace: Workspace, study: TaughtStudy, settings: CircuitSettings, taught: pd.DataFrame
) -> tuple[dict[str, Any], pd.Series]:
    confined = settings.confined
    assert confined
    with tempfile.TemporaryDirectory() as scratch:
        teach_adapter(workspace, study, confined, folder := Path(scratch, "adapter"))
        bench = Bench(workspace, study, "low", folder)
    found = bench.ranked(bench.pairs(confined, settings.seed)[: settings.pairs])
    first, last = confined.layers
    figures = {
        "layers": confined.layers,
        "share_of_layers": (last - first + 1) / int(found["layer"].max()),
        "attribution": _in_layers(found, confined.layers),
        "attribution_when_not_confined": _in_layers(taught, confined.layers),
    }
    return figures, found["attribution"]


def _logit_differences(found: Arrays, place: int) -> dict[str, float]:
    raw = {key: found[key] for key in ("first", "second")} | {"patched": found["patched"][:, place]}
    return {key: float(values.mean()) for key, values in raw.items()}


def trace_circuit(workspace: Workspace, params: VlmParams, name: str) -> None:
    assert params.taught
    study, settings = params.taught, params.taught.circuit[name]
    bench = Bench(workspace, study, settings.style, workspace.with_adapter(name).adapter_folder)
    pairs = bench.pairs(study.adapters[name], settings.seed)
    choosing, testing = (pairs[start::2][: settings.pairs] for start in (0, 1))
    components = bench.ranked(choosing)
    sets = _sets(components, settings)

    top = components["attribution"].nlargest(settings.confirmed).index
    found = bench.patching(
        choosing, np.vstack([sets[:, 0], np.eye(len(components), dtype=bool)[top]])
    )
    chosen, alone = np.split(restored(found["patched"], found).astype(float), [len(sets)])
    components["patched_alone"] = pd.Series(alone, top)
    best = int(np.argmax(chosen >= ENOUGH)) if chosen.max() >= ENOUGH else len(sets) - 1

    tested = bench.patching(testing, sets.reshape(-1, len(components)))
    shares = restored(tested["patched"], tested).reshape(len(sets), -1).astype(float)
    curve = pd.DataFrame({"share": sets[:, 0].mean(axis=1), "faithfulness": shares[:, 0]})
    curve = curve.assign(random_faithfulness=shares[:, 1:].mean(axis=1), when_choosing=chosen)
    flow = bench.measure(
        "Patching layers",
        testing,
        lambda own: {"by_layer": own.by_layer(), "knockouts": own.knockouts()},
    )
    del bench  # one model in memory at a time
    control = Bench(workspace, study, settings.style, None).patching(testing, sets[best, :1])
    figures: dict[str, Any] = curve.iloc[best].to_dict() | {
        "components": int(sets[best, 0].sum()),
        "among": len(components),
        "positions": "every token after the picture",
        "choosing": choosing,
        "testing": testing,
        "logit_differences": {
            "taught": _logit_differences(tested, best * sets.shape[1]),
            "untaught": _logit_differences(control, 0),
        },
    }
    if settings.confined:
        figures["known_answer"], components["confined"] = _known_answer(
            workspace, study, settings, components
        )
    parts = {
        "components": components.assign(chosen=sets[best, 0]),
        "faithfulness": curve,
        "flow": flow_of(flow),
    }
    write_bundle(workspace.data(f"vlm/circuits/{name}"), parts, figures=figures)
