"""`whosthat steer` and `whosthat trace`: a finished study's generative model, put to use."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from whosthat.config.params import load_params
from whosthat.config.vlm import Sampling
from whosthat.data.folders import read_file
from whosthat.errors import UnreadableImage, WhosthatError
from whosthat.storage import Bundle
from whosthat.vlm.circuit import name_logits
from whosthat.vlm.gallery import Gallery
from whosthat.vlm.generate import sample
from whosthat.vlm.generative import Generative
from whosthat.vlm.index import VECTORS, finished, model_of
from whosthat.vlm.parsing import NameParser
from whosthat.vlm.patching import Pairs, components_of, flow_of
from whosthat.vlm.space import Vectors, shown
from whosthat.vlm.steering import Intervention, steered
from whosthat.workspace import Workspace, pipeline_roots


def _generative_study() -> Workspace:
    """A taught model before any other."""
    for adapter in ("taught", None):
        for each in finished(
            (Workspace(root, adapter=adapter) for root in pipeline_roots()), "steering"
        ):
            if Bundle(each.vlm("steering")).facts["pushes"]:
                return each
    raise WhosthatError(
        "this needs a model that writes text, and none has been studied here. In a clone, "
        "`whosthat run vlm` makes one; or name one as `vlm.model` and run `dvc repro`."
    )


def _model(workspace: Workspace) -> Generative:
    model = model_of(workspace)
    assert isinstance(model, Generative)
    return model


def _species(vectors: Vectors, typed: str) -> str:
    names, numbers = vectors.names, vectors.numbers.astype(str)
    if name := dict(zip(numbers, names, strict=True)).get(typed) or NameParser(names)(typed):
        return name
    close = get_close_matches(typed.title(), names, n=2)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise WhosthatError(f"`{typed}` is none of the {len(names)} species with a vector.{hint}")


def steer(
    species: str,
    prompt: str,
    prefill: str,
    tokens: int,
    choices: tuple[str | None, int | None, float | None],
) -> None:
    """What `choices` does not give is as the steering stage chose it. Both answers are greedy."""
    if not prompt.strip():
        raise WhosthatError("the prompt is empty, and so has no tokens to steer.")
    workspace, (kind, layer, strength) = _generative_study(), choices
    name = _species(vectors := Vectors.read(workspace.vlm(VECTORS)), species)
    chosen = Bundle(workspace.vlm("steering")).facts["pushes"]
    best = next(each for each in chosen if kind in (None, each["kind"]))
    push = Intervention(
        best["kind"], layer or best["layer"], best["strength"] if strength is None else strength
    )
    (added,) = push.vectors(vectors, [vectors.names.index(name)])
    start = steered(_model(workspace), prompt, prefill, push.layer, np.stack([0 * added, added]))
    texts = sample(start, ["", name], Sampling(samples=1, temperature=0, tokens=tokens))[:, 0]
    heading = f"Toward {name} ({push.kind}, layer {push.layer}, strength {push.strength:g})"
    table = Table(Column("Unsteered", ratio=1), Column(Text(heading), ratio=1), expand=True)
    table.add_row(*(Text(f"{prefill} {text}".strip()) for text in texts))
    Console().print(table)


def trace(image: Path, against: str | None) -> dict[str, Any]:
    """The way from a picture to the name that it gets, against another species' picture."""
    workspace = _generative_study()
    params, vectors = load_params(workspace.params).vlm, Vectors.read(workspace.vlm(VECTORS))
    if not (study := params and (params.taught if workspace.adapter else params)):
        raise WhosthatError(f"{workspace.params} has lost its `vlm` section. Run `dvc repro`.")
    against = against and _species(vectors, against)
    try:
        picture = shown(read_file(image), study.model.size)
    except UnreadableImage as error:
        raise WhosthatError(f"cannot read {image}: {error}.") from error
    vlm, names = _model(workspace), vectors.names
    name = names[vlm.weigh_names(picture[None], names).argmax()]
    token = dict(zip(names, vlm.first_tokens(names), strict=True))
    order = np.argsort(-name_logits(vlm, picture[None], names)[0], kind="stable")
    other = against or next(names[row] for row in order if token[names[row]] != token[name])
    if token[other] == token[name]:
        raise WhosthatError(f"it is taken for {name}, which starts as {other} does. Name another.")
    pictures = np.stack(
        [picture, *Gallery(workspace, study.gallery).pixels("high", [other], len(picture))]
    )
    pair = Pairs(vlm, pictures[None], np.array([[token[name], token[other]]]))
    found = pair.ends() | {"by_layer": pair.by_layer(), "knockouts": pair.knockouts()}
    gap = float((found["first"] - found["second"]).item())
    return {
        "names": [name, other],
        "pictures": pictures,
        "model": study.model.name + ", taught by us" * bool(workspace.adapter),
        "gap": gap,
        "flow": flow_of(found),
        "components": components_of(vlm).assign(attribution=pair.attributions()[0] / gap),
    }
