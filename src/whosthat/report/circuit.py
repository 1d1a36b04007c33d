"""Pictures of a circuit: in the study's report, and on the page of `whosthat trace`."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.ticker import PercentFormatter
from PIL import Image

from whosthat.errors import printable
from whosthat.report.charts import as_html, new_chart
from whosthat.report.output import write_page
from whosthat.report.page import embedded_image, render


def flow_chart(flow: pd.DataFrame) -> str:
    patched = new_chart("Restored by patching the residual stream", "After layer")
    blind = new_chart("Left without attention to the picture", "From layer")
    for group in ("image", "question", "last"):
        patched.plot(
            flow["layer"], flow[group], ".-", label=f"{group} token{'s' * (group != 'last')}"
        )
    blind.plot(flow["layer"], flow["blind_from"], ".-", color="C3")
    for panel in (patched, blind):
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    return as_html(patched, blind)


def components_chart(components: pd.DataFrame, column: str = "attribution") -> str:
    cells = components.pivot(index="head", columns="layer", values=column).astype(float)
    panel = new_chart("Attribution by layer and head", "Layer", 1.6 + 0.15 * len(cells))
    reach = cells.abs().max(axis=None)
    mesh = panel.pcolormesh(
        cells.columns, range(len(cells)), cells, cmap="RdBu_r", vmin=-reach, vmax=reach
    )
    panel.figure.colorbar(mesh, format=PercentFormatter(1))
    panel.set_yticks(
        range(len(cells)), ["MLP" if h < 0 else f"head {h}" for h in cells.index], fontsize=8
    )
    panel.grid(False)
    return as_html(panel)


def faithfulness_chart(curve: pd.DataFrame) -> str:
    panel = new_chart("Logit difference that is restored", "Share of the heads and MLPs patched")
    lines = {"faithfulness": "other species", "when_choosing": "those that chose"}
    for column, label in (lines | {"random_faithfulness": "random sets"}).items():
        panel.plot(curve["share"], curve[column], ".-", label=label)
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return as_html(panel)


def write_trace(page: Path, name: str, found: dict[str, Any]) -> None:
    charts = {
        "flow": flow_chart(found["flow"]),
        "components": components_chart(found["components"]),
    }
    pictures = [embedded_image(Image.fromarray(pixels), "jpeg") for pixels in found["pictures"]]
    write_page(
        page, render("circuit.html", **found | charts | {"pictures": pictures, "name": name})
    )
    print(printable("It is taken for {}; traced against {}: {}".format(*found["names"], page)))
