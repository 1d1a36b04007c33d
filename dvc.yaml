# A stage, its module in stages/ and its section of params.yaml share one name.
# Each stage lists the modules that it uses; tests/test_stage_definitions.py keeps the lists true.
# Outputs marked `cache: false` are small, and live in Git.

vars:
  - code: src/whosthat
  - species: data/species.csv
  # PYTHONPATH makes a queued experiment run its own copy of the code.
  - stage: PYTHONPATH=src python -m whosthat.stages

plots:
  - Validation accuracy:
      template: by_run
      x: epoch
      y: {results/curves.csv: validation}
      y_label: macro top-1
  - Accuracy by overlap with training:
      template: by_run
      x: iou_from
      y: {results/accuracy_by_iou.csv: top1}
      x_label: IoU with the nearest training outline, from
      y_label: top-1 on withheld-clean

stages:
  fetch:
    cmd: ${stage} fetch
    deps:
      - ${code}/stages/fetch.py
      - ${code}/config/base.py
      - ${code}/config/data.py
      - ${code}/data/npm.py
      - ${code}/data/shards.py
      - ${code}/data/sources.py
      - ${code}/records/files.py
      - ${code}/workspace
    params:
      - fetch
    outs:
      - data/fetched

  ingest:
    cmd: ${stage} ingest
    deps:
      - data/fetched
      - ${species}
      - ${code}/stages/ingest.py
      - ${code}/data/ingest.py
      - ${code}/data/shards.py
      - ${code}/data/species.py
      - ${code}/imaging/decode.py
      - ${code}/machine.py
      - ${code}/records/files.py
      - ${code}/workspace
    outs:
      - data/raw
      - results/unreadable.csv: {cache: false}

  silhouettes:
    cmd: ${stage} silhouettes
    deps:
      - data/raw
      - ${code}/stages/silhouettes.py
      - ${code}/config/base.py
      - ${code}/config/data.py
      - ${code}/data/outlines.py
      - ${code}/data/shards.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/silhouette.py
      - ${code}/machine.py
      - ${code}/records/files.py
      - ${code}/workspace
    params:
      - silhouettes
    outs:
      - data/silhouettes
      - results/no_outline.csv: {cache: false}

  noise:
    cmd: ${stage} noise
    deps:
      - data/silhouettes
      - ${code}/stages/noise.py
      - ${code}/config/base.py
      - ${code}/config/data.py
      - ${code}/data/noisy.py
      - ${code}/data/shards.py
      - ${code}/imaging/noise.py
      - ${code}/machine.py
      - ${code}/records/files.py
      - ${code}/workspace
    params:
      - noise
    outs:
      - data/noise

  split:
    cmd: ${stage} split
    deps:
      - data/silhouettes
      - data/noise
      - ${code}/stages/split.py
      - ${code}/config/base.py
      - ${code}/config/data.py
      - ${code}/data/dataset.py
      - ${code}/data/groups.py
      - ${code}/data/shards.py
      - ${code}/data/splits.py
      - ${code}/data/summary.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/overlap.py
      - ${code}/imaging/silhouette.py
      - ${code}/records/files.py
      - ${code}/workspace
    params:
      - split
    outs:
      - data/split
      - results/split.json: {cache: false}

  validate:
    cmd: ${stage} validate
    deps:
      - data/raw
      - data/silhouettes
      - data/noise
      - data/split
      - ${species}
      - ${code}/stages/validate.py
      - ${code}/config/base.py
      - ${code}/config/data.py
      - ${code}/data/dataset.py
      - ${code}/data/shards.py
      - ${code}/data/species.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/silhouette.py
      - ${code}/records/files.py
      - ${code}/validation
      - ${code}/workspace
    params:
      - split
    outs:
      - data/validated.json
      - results/checks.json: {cache: false}

  train:
    foreach: ${train}
    do:
      cmd: ${stage} train ${key}
      deps:
        - data/validated.json
        - data/silhouettes
        - data/noise
        - data/split
        - ${code}/stages/train.py
        - ${code}/config/base.py
        - ${code}/config/data.py
        - ${code}/config/training.py
        - ${code}/data/dataset.py
        - ${code}/data/shards.py
        - ${code}/imaging/noise.py
        - ${code}/imaging/preprocess.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/runs.py
        - ${code}/training/augment.py
        - ${code}/training/batches.py
        - ${code}/training/checks.py
        - ${code}/training/hardware.py
        - ${code}/training/job.py
        - ${code}/training/resume.py
        - ${code}/training/run.py
        - ${code}/training/selection.py
        - ${code}/training/trainer.py
        - ${code}/workspace
      params:
        - train.${key}
        - noise.tiers
      outs:
        - models/runs/${key}

  evaluate:
    foreach: ${train}
    do:
      cmd: ${stage} evaluate ${key}
      deps:
        - models/runs/${key}
        - data/silhouettes
        - data/noise
        - data/split
        - ${code}/stages/evaluate.py
        - ${code}/config/base.py
        - ${code}/config/results.py
        - ${code}/data/dataset.py
        - ${code}/data/shards.py
        - ${code}/evaluation/predictions.py
        - ${code}/evaluation/scores.py
        - ${code}/imaging/preprocess.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/runs.py
        - ${code}/workspace
      params:
        - evaluate
      outs:
        - results/predictions/${key}.parquet
        - results/scores/${key}.json: {cache: false}

  leaderboard:
    cmd: ${stage} leaderboard
    deps:
      - results/predictions
      - results/scores
      - data/silhouettes
      - ${code}/stages/leaderboard.py
      - ${code}/config/base.py
      - ${code}/config/results.py
      - ${code}/data/dataset.py
      - ${code}/data/shards.py
      - ${code}/evaluation/scores.py
      - ${code}/evaluation/twins.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/overlap.py
      - ${code}/imaging/silhouette.py
      - ${code}/metrics.py
      - ${code}/records/files.py
      - ${code}/records/scores.py
      - ${code}/workspace
    params:
      - leaderboard
      - train
    outs:
      - results/leaderboard.csv: {cache: false}
      - results/accuracy_by_iou.csv: {cache: false}
      - results/confusions.csv: {cache: false}
      - results/twins.csv: {cache: false}
    metrics:
      - results/metrics: {cache: false}

  select:
    cmd: ${stage} select
    deps:
      - models/runs
      - ${code}/stages/select.py
      - ${code}/records/files.py
      - ${code}/records/runs.py
      - ${code}/workspace
    params:
      - select
      - train
    outs:
      - models/selected
      - results/selection.json: {cache: false}
      - results/curves.csv: {cache: false}

  refit:
    cmd: ${stage} refit
    deps:
      - models/selected
      - data/validated.json
      - data/silhouettes
      - data/noise
      - data/split
      - ${code}/stages/refit.py
      - ${code}/config/base.py
      - ${code}/config/data.py
      - ${code}/config/training.py
      - ${code}/data/dataset.py
      - ${code}/data/shards.py
      - ${code}/imaging/noise.py
      - ${code}/imaging/preprocess.py
      - ${code}/metrics.py
      - ${code}/models
      - ${code}/records/files.py
      - ${code}/records/runs.py
      - ${code}/stages/train.py
      - ${code}/training/augment.py
      - ${code}/training/batches.py
      - ${code}/training/checks.py
      - ${code}/training/hardware.py
      - ${code}/training/job.py
      - ${code}/training/resume.py
      - ${code}/training/run.py
      - ${code}/training/selection.py
      - ${code}/training/trainer.py
      - ${code}/workspace
    params:
      - noise.tiers
    outs:
      - models/refit

  release:
    cmd: ${stage} release
    deps:
      - models/selected
      - models/refit
      - data/silhouettes
      - data/noise
      - data/split
      - ${code}/stages/release.py
      - ${code}/data/dataset.py
      - ${code}/data/shards.py
      - ${code}/deploy/export.py
      - ${code}/deploy/runtime.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/preprocess.py
      - ${code}/imaging/silhouette.py
      - ${code}/models
      - ${code}/records/files.py
      - ${code}/records/runs.py
      - ${code}/workspace
    params:
      - release
    outs:
      - models/silhouette.onnx
      - models/silhouette-holdout.onnx
      - results/release.json: {cache: false}

  benchmark:
    cmd: ${stage} benchmark
    deps:
      - models/runs
      - results/selection.json
      - data/silhouettes
      - data/noise
      - data/split
      - ${code}/stages/benchmark.py
      - ${code}/config/base.py
      - ${code}/config/results.py
      - ${code}/data/dataset.py
      - ${code}/data/shards.py
      - ${code}/deploy
      - ${code}/imaging/decode.py
      - ${code}/imaging/preprocess.py
      - ${code}/imaging/silhouette.py
      - ${code}/metrics.py
      - ${code}/models
      - ${code}/records/files.py
      - ${code}/records/runs.py
      - ${code}/workspace
    params:
      - benchmark
      - release
    outs:
      - models/benchmark
      - results/latency.csv: {cache: false}
      - results/int8.csv: {cache: false}

  report:
    cmd: ${stage} report
    deps:
      - data/raw
      - data/silhouettes
      - data/noise
      - data/split
      - models/runs
      - results/predictions
      - results/scores
      - results/unreadable.csv
      - results/no_outline.csv
      - results/split.json
      - results/checks.json
      - results/selection.json
      - results/release.json
      - results/leaderboard.csv
      - results/accuracy_by_iou.csv
      - results/confusions.csv
      - results/twins.csv
      - results/latency.csv
      - results/int8.csv
      - ${code}/stages/report.py
      - ${code}/config/base.py
      - ${code}/config/results.py
      - ${code}/data/dataset.py
      - ${code}/data/shards.py
      - ${code}/records
      - ${code}/report
      - ${code}/workspace
    params:
      - report
    outs:
      - results/report.html
