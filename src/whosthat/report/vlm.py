"""The report's section on the vision-language model."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from PIL import Image

from whosthat.config.vlm import Study, VlmParams
from whosthat.report.charts import accuracy_chart, as_html, new_chart
from whosthat.report.circuit import components_chart, faithfulness_chart, flow_chart
from whosthat.report.page import embedded_image, render
from whosthat.report.results import read_table
from whosthat.storage import Bundle, read_json
from whosthat.vlm.gallery import Gallery, drawn, labelled
from whosthat.vlm.geometry import principal_plane
from whosthat.vlm.space import Vectors, lookalikes
from whosthat.workspace import Workspace

EXAMPLES, IMAGE_SIZE = 6, 96
STUDY_EXAMPLES, STUDY_NAMING = ["Seel", "Pidgey"], 0.2
HEAT_MAP_SPECIES = 20


def as_image(pixels: np.ndarray) -> str:
    return embedded_image(Image.fromarray(pixels), "jpeg")


class VlmData:
    def __init__(self, workspace: Workspace, params: Study) -> None:
        gallery, own, self.adapter = params.gallery, getattr(params, "own", {}), workspace.adapter
        figures, prefix = (
            read_json(workspace.result("vlm.json")),
            f"{self.adapter}_" * bool(self.adapter),
        )
        self.figures = figures[self.adapter] if self.adapter else figures
        self.layer: int = self.figures["layer"]
        self.layers, self.neighbours, self.confusion, self.descriptions = (
            read_table(workspace, f"vlm/{prefix}{name}")
            for name in ("layers", "neighbours", "confusion", "descriptions")
        )
        self.curves = Bundle(workspace.vlm("retrieval")).table("curves")
        self.answers = Bundle(workspace.vlm("naming")).table("answers")
        self.trials = Bundle(workspace.vlm("steering"))
        self.vectors = Vectors.read(workspace.vlm("vectors/species"))
        self.own = {name: Bundle(workspace.data(f"vlm/vectors/own-{name}")) for name in own}
        self.gallery, self.animals = Gallery(workspace, gallery), labelled("animal")
        self.subsets = pd.DataFrame()
        if getattr(params, "silhouettes", None):
            board = read_table(workspace, "leaderboard")
            self.subsets = board[board["test"].isin(board.loc[board["model"] == "vlm", "test"])]
        names = self.vectors.names
        examples = [name for name in STUDY_EXAMPLES if name in names] + drawn(names, EXAMPLES, 0)
        self.examples = list(dict.fromkeys(examples))[:EXAMPLES]
        self.answered = drawn(self.answers["label"].unique(), EXAMPLES, 0)

    def picture(self, name: str) -> str:
        return as_image(self.gallery.pixels("high", [name], IMAGE_SIZE)[0])

    def resembling(self, subject: str) -> list[tuple[str, float]]:
        pictures = self.own[subject].array("vectors")
        pooled = lookalikes(self.vectors, self.layer, "standardised", pictures)[-1]
        return [(self.vectors.names[row], pooled[row]) for row in np.argsort(-pooled)[:4]]

    @property
    def groups(self) -> dict[str, list[str]]:
        kinds, groups = labelled("group"), {}
        for kind in ("bird", "serpent"):
            members = [name for name in self.vectors.names if kinds.get(name) == kind]
            groups[f"{kind}s (model-labelled)"] = members
        naming = self.figures["naming"]
        return groups | {"named best": naming["well_named"] or naming["best_named"]}


def naming_chart(data: VlmData) -> str:
    charts = []
    for key in ("type", "generation"):
        table = pd.DataFrame(data.figures["naming"][f"by_{key}"])
        if best := table.max().max():
            charts.append(chart := new_chart(f"Answers that are right, by {key}"))
            table.plot.bar(ax=chart, legend=False, rot=90 if key == "type" else 0, width=0.8)
            chart.axhline(STUDY_NAMING, color="black", linestyle="--", label="the study")
            chart.set_ylim(0, 1.05 * max(best, STUDY_NAMING))
            chart.yaxis.set_major_formatter(PercentFormatter(1))
    return as_html(*charts)


def retrieval_chart(data: VlmData) -> str:
    curves, charts = data.curves[data.curves["encoder"] == "vlm"], []
    for among in ("tuning", "reported"):
        charts.append(chart := accuracy_chart(f"Retrieval among the {among} species", "Layer"))
        for space, curve in curves.groupby("space"):
            chart.plot(curve["layer"], curve[among], ".-", label=space)
        for name, colour in (("dinov2", "C4"), ("pixels", "C7")):
            score = data.figures["retrieval"][name]["tuning_top1" if among == "tuning" else "top1"]
            chart.axhline(score, linestyle="--", color=colour, label=f"{name}, standardised")
        chart.axvline(data.layer, color="black", linewidth=0.7, label="chosen layer")
    return as_html(*charts)


def _heat_map(data: VlmData, space: str) -> Axes:
    chart, names = new_chart(f"Cosine, {space}", height=4), data.vectors.names[:HEAT_MAP_SPECIES]
    cells = data.vectors.similarities(data.layer, space)[: len(names), : len(names)]
    chart.figure.colorbar(chart.imshow(cells), shrink=0.7)
    chart.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
    chart.set_yticks(range(len(names)), names, fontsize=8)
    chart.grid(False)
    return chart


def _pca_chart(data: VlmData, layer: int) -> Axes:
    vectors, plane = data.vectors, principal_plane(data.vectors, layer)
    chart = new_chart(f"Layer {layer}: {plane.explained_variance_ratio_.sum():.0%} of the variance")
    points = plane.transform(vectors.placed(layer, "standardised"))
    chart.scatter(points[:, 0], points[:, 1], s=8, color="#c8cdd6")
    for (label, members), marker in zip(data.groups.items(), "o^x", strict=True):
        own = points[np.isin(vectors.names, members)]
        chart.scatter(own[:, 0], own[:, 1], s=22, marker=marker, label=label)
    for name, bundle in data.own.items():
        own = plane.transform(vectors.placed(layer, "standardised", bundle.array("vectors")))
        chart.scatter(own[:, 0], own[:, 1], s=110, marker="*", edgecolors="black", label=name)
    chart.set(xticks=[], yticks=[])
    return chart


def confusion_chart(data: VlmData) -> str:
    sources, count = data.figures["confusion_rank"], len(data.vectors.names)
    if not (sources := [key for key, spaces in sources.items() if spaces["raw"]["pairs"]]):
        return ""
    charts = [layers := new_chart("Median rank of all wrong guesses", "Layer")]
    layers.plot(data.layers["layer"], data.layers["rank/confusion"], ".-")
    layers.set_ylim(0, None)
    for source in sources:
        charts.append(chart := new_chart(f"Species, by wrong guesses: {source}", "Mean rank"))
        own = data.confusion[data.confusion["source"] == source]
        for space in ("standardised", "raw"):
            chart.hist(own[space].astype(float), 15, range=(1, count), alpha=0.55, label=space)
        chart.axvline((count + 2) / 2, color="black", linestyle="--", label="chance")
    return as_html(*charts)


def probes_chart(data: VlmData) -> str:
    table, count = data.layers.set_index("layer"), len(data.vectors.names)
    accuracies = accuracy_chart("Probes, top-1", "Layer")
    for place, key in enumerate(("species", "family", "type")):
        accuracies.plot(table[f"probe/{key}"], ".-", color=f"C{place}", label=key)
        accuracies.plot(table[f"shuffled/{key}"], ":", color=f"C{place}", label=f"{key}, shuffled")
    ranks = new_chart(f"Median rank of the right name among {count}", "Layer")
    lines = {"probe": "species probe", "lens": "logit lens", "lens_corrected": "lens, less priors"}
    for (key, label), colour in zip(lines.items(), ("C0", "C3", "C4"), strict=True):
        ranks.plot(table[f"rank/{key}"], ".-", color=colour, label=label)
    ranks.axhline((count + 1) / 2, color="black", linestyle="--", label="chance")
    return as_html(accuracies, ranks)


def steering_chart(data: VlmData) -> str:
    if not (steering := data.figures["steering"]):
        return ""
    rows = pd.DataFrame({name: row["prefilled"] for name, row in steering["conditions"].items()}).T
    titles = {"target_gain_rank": "the target's name, by its gain", "animal_rank": "its animal"}
    charts = []
    for key, title in titles.items():
        charts.append(chart := new_chart(f"Median rank of {title}", "Lower is better"))
        ranks = rows[key].astype(float).dropna()[::-1]
        chart.barh(
            ranks.index, ranks, color=["0.7" if "-" in name else "C0" for name in ranks.index]
        )
    return as_html(*charts)


def _study(workspace: Workspace, params: Study) -> str:
    data = VlmData(workspace, params)
    last = data.vectors.layers[-1]
    layers = sorted({1, data.layer, last * 3 // 4, last})  # the study shows 1 and 24 of 32
    return render(
        "vlm.html",
        **vars(data),
        styles=params.gallery,
        reported=params.retrieval.reported,
        picture=data.picture,
        resembling=data.resembling,
        as_image=as_image,
        naming_chart=naming_chart(data),
        retrieval_chart=retrieval_chart(data),
        heat_maps=as_html(*(_heat_map(data, space) for space in ("raw", "standardised"))),
        pca_chart=as_html(*(_pca_chart(data, layer) for layer in layers)),
        confusion_chart=confusion_chart(data),
        probes_chart=probes_chart(data),
        steering_chart=steering_chart(data),
    )


def exposure_chart(levels: pd.DataFrame) -> str:
    shares = accuracy_chart("Species in the unseen style")
    given = new_chart("Times that a name is given to others")
    table = levels.set_index("exposure").rename(index={0: "untaught"})
    table[["named", "seen"]].plot.bar(ax=shares, legend=False, rot=0)
    table["given_to_others"].plot.bar(ax=given, rot=0, color="C3", label="_")
    return as_html(shares, given)


def teaching_chart(history: pd.DataFrame) -> str:
    curves = history.set_index("step").items()
    return as_html(*(c.plot(ax=new_chart(name), style=".-", label="_") for name, c in curves))


def render_section(workspace: Workspace, params: VlmParams) -> str:
    if not (taught := params.taught):
        return _study(workspace, params)
    figures, history = (
        read_json(workspace.result("vlm.json")),
        Bundle(workspace.data("vlm/adapters/taught")).facts["history"],
    )
    charts = {"exposure": exposure_chart(read_table(workspace, "vlm/taught_exposure"))}
    charts["teaching"] = teaching_chart(pd.DataFrame(history)) if history else ""
    top = pd.DataFrame()
    if taught.circuit:
        parts, curve, flow = (
            read_table(workspace, f"vlm/circuit_{n}")
            for n in ("components", "faithfulness", "flow")
        )
        charts |= {"flow": flow_chart(flow), "faithfulness": faithfulness_chart(curve)}
        charts |= {
            key: components_chart(parts, key) for key in ("attribution", "confined") if key in parts
        }
        top = parts[parts["patched_alone"] != ""].sort_values("attribution", ascending=False)
    studies = {name: _study(workspace.with_adapter(name), taught) for name in taught.adapters}
    values = {
        "figures": figures,
        "settings": taught,
        "charts": charts,
        "top": top,
        "studies": studies,
    }
    return _study(workspace, params) + render("vlm_taught.html", **values)
