"""Other tools, with their defaults: `peers.py TOOL INPUT` prints JSON as its last line.

It imports nothing of whosthat, so it runs in an environment of its own:

    pip install "cleanlab[datalab]" cleanvision imagededup
"""

import json
import sys
from functools import partial
from itertools import combinations
from pathlib import Path


def audit_command(folder, work, *options):
    whosthat = Path(sys.executable).with_name("whosthat")
    return [whosthat, "audit", folder, "--json", "--page", Path(work, "page.html"), *options]


def pairs_in(groups):
    return {pair for group in groups for pair in combinations(sorted(group), 2)}


def imagededup(method, folder):
    from imagededup import methods

    found = getattr(methods, method)(verbose=False).find_duplicates(folder)
    return {"groups": [(name, other) for name, others in found.items() for other in others]}


def cleanvision(folder):
    from cleanvision import Imagelab

    lab, issues = Imagelab(data_path=folder, verbose=False), ["exact_duplicates", "near_duplicates"]
    lab.find_issues({issue: {} for issue in issues}, verbose=False)
    groups = (group for issue in issues for group in lab.info[issue]["sets"])
    return {"groups": [[Path(file).name for file in group] for group in groups]}


def cleanlab(interface, file):
    """Whether each label is wrong, from features: by their neighbours, or by a linear model."""
    import cleanlab
    import numpy as np
    from sklearn.linear_model import LogisticRegressionCV

    features, labels = np.load(file).values()
    targets = np.unique(labels, return_inverse=True)[1]
    if interface == "Datalab":
        lab = cleanlab.Datalab({"label": targets}, label_name="label", verbosity=0)
        lab.find_issues(features=features, issue_types={"label": {}})
        return lab.get_issues("label")["is_label_issue"].tolist()
    model = LogisticRegressionCV(Cs=[0.3, 1, 3, 10], cv=3, max_iter=300)
    found = cleanlab.classification.CleanLearning(model, seed=0).find_label_issues(
        features, targets
    )
    return found["is_label_issue"].tolist()


PEERS = {"cleanvision": cleanvision, "imagededup PHash": partial(imagededup, "PHash")}

if __name__ == "__main__":
    labellers = {
        f"cleanlab {name}": partial(cleanlab, name) for name in ("Datalab", "CleanLearning")
    }
    print("", json.dumps((PEERS | labellers)[sys.argv[1]](sys.argv[2])), sep="\n")
