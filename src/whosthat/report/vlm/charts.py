"""The section's charts."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from whosthat.report.common.charts import as_accuracy, finish, panels_of
from whosthat.report.vlm.evidence import Evidence
from whosthat.vlm.geometry import principal_plane

HEAT_MAP_SPECIES = 30


def naming_chart(evidence: Evidence) -> str:
    figure, panels = panels_of(2)
    for panel, key in zip(panels, ("type", "generation"), strict=True):
        table = pd.DataFrame(evidence.figures["naming"][f"by_{key}"])
        table.plot.bar(ax=panel, legend=False, rot=90 if key == "type" else 0, width=0.8)
        panel.set(
            title=f"Answers that are right, by {key}", ylim=(0, max(0.01, 1.1 * table.max().max()))
        )
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    return finish(figure, panels[0])


def retrieval_chart(evidence: Evidence) -> str:
    figure, panels = panels_of(2)
    curves = evidence.curves[evidence.curves["encoder"] == "vlm"]
    for panel, among in zip(panels, ("tuning", "reported"), strict=True):
        for space, curve in curves.groupby("space"):
            panel.plot(curve["layer"], curve[among], ".-", label=space)
        for name, colour in (("dinov2", "C4"), ("pixels", "C7")):
            score = evidence.figures["retrieval"][name][
                "tuning_top1" if among == "tuning" else "top1"
            ]
            panel.axhline(score, linestyle="--", color=colour, label=f"{name}, standardised")
        panel.axvline(evidence.layer, color="black", linewidth=0.7, label="chosen layer")
        as_accuracy(panel, f"Retrieval among the {among} species")
        panel.set_xlabel("Layer")
    return finish(figure, panels[0])


def _heat_map(panel: Axes, evidence: Evidence, space: str, names: list[str]) -> None:
    rows = [evidence.vectors.names.index(name) for name in names]
    cells = evidence.vectors.similarities(evidence.layer, space)[np.ix_(rows, rows)]
    panel.figure.colorbar(panel.imshow(cells), shrink=0.7)
    panel.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    panel.set_yticks(range(len(names)), names, fontsize=7)
    panel.set_title(f"Cosine, {space}")
    panel.grid(False)


def heat_maps(evidence: Evidence) -> str:
    figure, panels = panels_of(2, 5)
    for panel, space in zip(panels, ("raw", "standardised"), strict=True):
        _heat_map(panel, evidence, space, evidence.vectors.names[:HEAT_MAP_SPECIES])
    return finish(figure, panels[0])


def pca_chart(evidence: Evidence, layers: list[int]) -> str:
    figure, panels = panels_of(len(layers), 4)
    vectors = evidence.vectors
    for panel, layer in zip(panels, layers, strict=True):
        plane = principal_plane(vectors, layer)
        points = plane.transform(vectors.placed(layer, "standardised"))
        panel.scatter(points[:, 0], points[:, 1], s=8, color="#c8cdd6")
        for (label, members), marker in zip(evidence.groups.items(), "o^x", strict=True):
            own = points[np.isin(vectors.names, members)]
            panel.scatter(own[:, 0], own[:, 1], s=22, marker=marker, label=label)
        for name, bundle in evidence.own.items():
            own = plane.transform(vectors.placed(layer, "standardised", bundle.array("vectors")))
            panel.scatter(own[:, 0], own[:, 1], s=110, marker="*", edgecolors="black", label=name)
        explained = plane.explained_variance_ratio_.sum()
        panel.set(title=f"Layer {layer}: {explained:.0%} of the variance", xticks=[], yticks=[])
    return finish(figure, panels[0])


def confusion_chart(evidence: Evidence) -> str:
    sources, count = evidence.figures["confusion_rank"], len(evidence.vectors.names)
    figure, panels = panels_of(len(sources), 3)
    for panel, source in zip(panels, sources, strict=True):
        own = evidence.confusion[evidence.confusion["source"] == source]
        for space in ("standardised", "raw"):
            panel.hist(own[space].astype(float), 15, range=(1, count), alpha=0.55, label=space)
        panel.axvline((count + 2) / 2, color="black", linestyle="--", label="chance")
        panel.set(title=source, xlabel="A species' mean rank", ylabel="Species")
    return finish(figure, panels[0])


def probes_chart(evidence: Evidence) -> str:
    figure, (accuracies, ranks) = panels_of(2, 4)
    table, count = evidence.layers.set_index("layer"), len(evidence.vectors.names)
    for place, key in enumerate(("species", "family", "type")):
        accuracies.plot(table[f"probe/{key}"], ".-", color=f"C{place}", label=key)
        accuracies.plot(table[f"shuffled/{key}"], ":", color=f"C{place}", label=f"{key}, shuffled")
    as_accuracy(accuracies, "Probes, top-1")
    lines = {"probe": "species probe", "lens": "logit lens", "lens_corrected": "lens, less priors"}
    for (key, label), colour in zip(lines.items(), ("C0", "C3", "C4"), strict=True):
        ranks.plot(table[f"rank/{key}"], ".-", color=colour, label=label)
    ranks.axhline((count + 1) / 2, color="black", linestyle="--", label="chance")
    ranks.set(title=f"Median rank of the right name among {count}", xlabel="Layer")
    accuracies.set_xlabel("Layer")
    ranks.legend(frameon=False, fontsize=8)
    return finish(figure, accuracies)
