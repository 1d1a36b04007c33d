import pytest
from support.project import Project, on_one_core

TIMINGS = {"results/latency.csv", "results/int8.csv", "results/report.html", "models/benchmark"}


@pytest.mark.long
def test_a_zip_download_in_an_odd_folder_gives_the_same_bytes(finished, params, tmp_path):
    other = Project.create(tmp_path / "Mes téléchargements" / "who's that 100%", params, git=False)
    other.run("whosthat", "run")  # from another copy of the code, so no stage is a fork
    first, second = finished.locked_hashes(), other.locked_hashes()
    assert first.keys() == second.keys()
    assert {path for path in first if first[path] != second[path]} <= TIMINGS
    export = "models/benchmark/swift.onnx"
    assert (finished / export).read_bytes() == (other / export).read_bytes()
    assert len(other.runs()) == 4
    (run,) = other.runs("swift")
    assert "mistakes.html" in {each.path for each in other.mlflow().list_artifacts(run.info.run_id)}


def test_data_does_not_depend_on_cores_or_vector_instructions(finished, fresh):
    from numpy._core._multiarray_umath import __cpu_dispatch__

    fresh.env = {"NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__), "OMP_NUM_THREADS": "3"}
    fresh.run("dvc", "repro", "split", preexec_fn=on_one_core)
    assert "data/split" in fresh.locked_hashes()
    assert fresh.locked_hashes().items() <= finished.locked_hashes().items()
