import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file
from support.project import kill_tree
from support.servers import free_port

from whosthat.records import CHECKPOINT, read_record

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def test_two_processes_make_one_run_that_scores_like_one_process(project):
    single = read_record(project.workspace.run("swift"))
    with project.editing_params() as params:
        params["train"]["swift"]["processes"] = 2
    output = project.run("dvc", "repro", "train@swift")
    assert output.count("epoch 4/4") == 1

    (run,) = (run for run in project.runs("swift") if run.data.params["processes"] == "2")
    assert run.info.status == "FINISHED"
    double = read_record(project.workspace.run("swift"))
    assert double.artifacts != single.artifacts
    # 24 validation images: each is worth four points.
    familiar = single.validation["familiar-moderate"]
    assert double.validation["familiar-moderate"] == pytest.approx(familiar, abs=0.13)
    loss = single.history[-1]["train/loss"]
    assert double.history[-1]["train/loss"] == pytest.approx(loss, rel=0.15)


@pytest.mark.long
def test_two_nodes_share_the_encoding_and_fit_the_head_of_one(own, tmp_path):
    nodes, port = [own.copy(tmp_path / name) for name in ("first", "second")], free_port()
    single = load_file(own / "models/colour/runs/dinov2" / CHECKPOINT)
    for rank, node in enumerate(nodes):
        shutil.rmtree(node / ".whosthat/features")
        with node.editing_params() as params:
            params["colour"]["train"]["dinov2"]["processes"] = 2
        node.env = {"PET_NNODES": "2", "PET_NODE_RANK": str(rank), "GLOO_SOCKET_IFNAME": LOOPBACK}
        node.env |= {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(port)}
    helper = nodes[1].start("python", "-m", "whosthat.stages", "colour-train", "dinov2")
    try:
        nodes[0].run("dvc", "repro", "--single-item", "colour-train@dinov2")
        output = helper.communicate(timeout=60)[0]
        assert helper.returncode == 0, output
    finally:
        kill_tree(helper)
    shared = load_file(nodes[0] / "models/colour/runs/dinov2" / CHECKPOINT)
    assert all(torch.equal(tensor, shared[name]) for name, tensor in single.items())
    first, second = ({p.name for p in node.root.glob(".whosthat/features/*/*")} for node in nodes)
    assert first == second and first
