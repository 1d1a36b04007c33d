"""Everything that the silhouette report may draw on."""

import pandas as pd

from whosthat.data.shards import Shards
from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.report.common.evidence import RunEvidence, read_table
from whosthat.workspace.layout import Workspace


class Evidence(RunEvidence):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.dataset = SilhouetteSet(workspace)
        self.files = Shards(workspace.data("raw")).manifest
        self.rejected = pd.concat(read_table(workspace, n) for n in ("unreadable", "no_outline"))
        self.accuracy_by_iou = read_table(workspace, "accuracy_by_iou")
        self.twins = read_table(workspace, "twins")
