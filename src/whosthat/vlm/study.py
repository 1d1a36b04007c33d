"""The stage `vlm-study@ADAPTER`: all the stages of a study, on the model with that adapter."""

from whosthat.config.vlm import VlmParams
from whosthat.vlm.answers import sample_names, score_names
from whosthat.vlm.baselines import store_baselines
from whosthat.vlm.features import store_vectors
from whosthat.vlm.probes import probe_layers
from whosthat.vlm.retrieval import choose_layer
from whosthat.vlm.steering import try_steering
from whosthat.workspace import Workspace

STEPS = [store_vectors, store_baselines, choose_layer, probe_layers]
STEPS += [sample_names, score_names, try_steering]


def study_adapter(workspace: Workspace, params: VlmParams, name: str) -> None:
    assert params.taught
    for step in STEPS:
        step(workspace.with_adapter(name), params.taught)
