# A stage, its module in stages/ and its section of params.yaml share one name.
# Studies and `whosthat init` get copies of this file, with the stages that their sections need.
# Each stage lists the modules that it uses; tests/test_stage_definitions.py keeps the lists true.
# Outputs marked `cache: false` are small, and live in Git.

vars:
  - code: src/whosthat
  - species: data/species.csv
  - colour_results: results/colour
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
  - Validation accuracy in colour:
      template: by_run
      x: epoch
      y:
        ${colour_results}/curves.csv: validation
      y_label: macro top-1

stages:
  fetch:
    cmd: ${stage} fetch
    deps:
      - ${species}
      - ${code}/stages/fetch.py
      - ${code}/config/base.py
      - ${code}/config/data.py
      - ${code}/data/folders.py
      - ${code}/data/github.py
      - ${code}/data/kaggle.py
      - ${code}/data/npm.py
      - ${code}/data/shards.py
      - ${code}/data/sources.py
      - ${code}/data/species.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/records/files.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
      - ${code}/imaging/formats.py
      - ${code}/machine.py
      - ${code}/records/files.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
      - ${code}/imaging/formats.py
      - ${code}/imaging/silhouette.py
      - ${code}/machine.py
      - ${code}/records/files.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
      - ${code}/data/lots.py
      - ${code}/data/shards.py
      - ${code}/data/silhouette_set.py
      - ${code}/data/splits.py
      - ${code}/data/summary.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/overlap.py
      - ${code}/imaging/preprocess.py
      - ${code}/imaging/silhouette.py
      - ${code}/records/files.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
      - ${code}/data/silhouette_set.py
      - ${code}/data/species.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/preprocess.py
      - ${code}/imaging/silhouette.py
      - ${code}/records/files.py
      - ${code}/validation/gate.py
      - ${code}/validation/rules.py
      - ${code}/validation/silhouettes.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
        - ${code}/data/picture_set.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/data/tasks.py
        - ${code}/imaging/noise.py
        - ${code}/imaging/preprocess.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/names.py
        - ${code}/records/runs.py
        - ${code}/training/activations.py
        - ${code}/training/augment.py
        - ${code}/training/batches.py
        - ${code}/training/checks.py
        - ${code}/training/hardware.py
        - ${code}/training/job.py
        - ${code}/training/muon.py
        - ${code}/training/resume.py
        - ${code}/training/ridge.py
        - ${code}/training/run.py
        - ${code}/training/schedule.py
        - ${code}/training/selection.py
        - ${code}/training/templates.py
        - ${code}/training/trainer.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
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
        - ${code}/data/picture_set.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/data/tasks.py
        - ${code}/evaluation/predictions.py
        - ${code}/evaluation/scores.py
        - ${code}/imaging/preprocess.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/names.py
        - ${code}/records/runs.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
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
      - ${code}/data/shards.py
      - ${code}/evaluation/leaderboard.py
      - ${code}/evaluation/scores.py
      - ${code}/evaluation/twins.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/overlap.py
      - ${code}/imaging/silhouette.py
      - ${code}/metrics.py
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/records/scores.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - leaderboard
      - train
      - evaluate
      - vlm.silhouettes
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
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
      - ${code}/data/picture_set.py
      - ${code}/data/shards.py
      - ${code}/data/silhouette_set.py
      - ${code}/data/tasks.py
      - ${code}/imaging/noise.py
      - ${code}/imaging/preprocess.py
      - ${code}/metrics.py
      - ${code}/models
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/stages/train.py
      - ${code}/training/activations.py
      - ${code}/training/augment.py
      - ${code}/training/batches.py
      - ${code}/training/checks.py
      - ${code}/training/hardware.py
      - ${code}/training/job.py
      - ${code}/training/muon.py
      - ${code}/training/resume.py
      - ${code}/training/ridge.py
      - ${code}/training/run.py
      - ${code}/training/schedule.py
      - ${code}/training/selection.py
      - ${code}/training/templates.py
      - ${code}/training/trainer.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
      - ${code}/data/picture_set.py
      - ${code}/data/shards.py
      - ${code}/data/silhouette_set.py
      - ${code}/data/strangers.py
      - ${code}/data/tasks.py
      - ${code}/data/unrelated.py
      - ${code}/deploy/doubt.py
      - ${code}/deploy/export.py
      - ${code}/deploy/runtime.py
      - ${code}/deploy/tables.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/imaging/preprocess.py
      - ${code}/imaging/silhouette.py
      - ${code}/models
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
      - ${code}/data/picture_set.py
      - ${code}/data/shards.py
      - ${code}/data/silhouette_set.py
      - ${code}/data/tasks.py
      - ${code}/deploy/comparison.py
      - ${code}/deploy/export.py
      - ${code}/deploy/quantise.py
      - ${code}/deploy/runtime.py
      - ${code}/deploy/tables.py
      - ${code}/deploy/timing.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/preprocess.py
      - ${code}/imaging/silhouette.py
      - ${code}/metrics.py
      - ${code}/models
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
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
      - results/vlm.json
      - results/vlm
      - data/vlm/vectors
      - data/vlm/retrieval
      - data/vlm/naming
      - data/vlm/steering
      - ${code}/stages/report.py
      - ${code}/config/base.py
      - ${code}/config/results.py
      - ${code}/config/vlm.py
      - ${code}/data/dataset.py
      - ${code}/data/gallery.py
      - ${code}/data/lots.py
      - ${code}/data/shards.py
      - ${code}/data/silhouette_set.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/imaging/preprocess.py
      - ${code}/records
      - ${code}/report/common
      - ${code}/report/silhouette
      - ${code}/report/vlm
      - ${code}/vlm/geometry.py
      - ${code}/vlm/labels.csv
      - ${code}/vlm/labels.py
      - ${code}/vlm/space.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - report
      - vlm.gallery
      - vlm.own
      - vlm.retrieval.reported
    outs:
      - results/report.html

  trials-split:
    foreach: ${trials.splits}
    do:
      cmd: ${stage} trials-split ${key}
      deps:
        - data/raw
        - data/silhouettes
        - data/noise
        - ${species}
        - ${code}/stages/trials/split.py
        - ${code}/config/base.py
        - ${code}/config/data.py
        - ${code}/config/training.py
        - ${code}/config/trials.py
        - ${code}/data/dataset.py
        - ${code}/data/groups.py
        - ${code}/data/lots.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/data/species.py
        - ${code}/data/splits.py
        - ${code}/data/summary.py
        - ${code}/data/trial_splits.py
        - ${code}/imaging/decode.py
        - ${code}/imaging/formats.py
        - ${code}/imaging/overlap.py
        - ${code}/imaging/preprocess.py
        - ${code}/imaging/silhouette.py
        - ${code}/records/files.py
        - ${code}/validation/gate.py
        - ${code}/validation/rules.py
        - ${code}/validation/silhouettes.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
      params:
        - trials.splits.${key}
        - split
      outs:
        - data/trials/${key}
        - results/trials/splits/${key}: {cache: false}

  trials-train:
    foreach: ${trials.train}
    do:
      cmd: ${stage} trials-train ${key}
      deps:
        - data/silhouettes
        - data/noise
        - data/trials/${item.split}
        - ${code}/stages/train.py
        - ${code}/config/base.py
        - ${code}/config/data.py
        - ${code}/config/training.py
        - ${code}/data/dataset.py
        - ${code}/data/picture_set.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/data/tasks.py
        - ${code}/imaging/noise.py
        - ${code}/imaging/preprocess.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/names.py
        - ${code}/records/runs.py
        - ${code}/training/activations.py
        - ${code}/training/augment.py
        - ${code}/training/batches.py
        - ${code}/training/checks.py
        - ${code}/training/hardware.py
        - ${code}/training/job.py
        - ${code}/training/muon.py
        - ${code}/training/resume.py
        - ${code}/training/ridge.py
        - ${code}/training/run.py
        - ${code}/training/schedule.py
        - ${code}/training/selection.py
        - ${code}/training/templates.py
        - ${code}/training/trainer.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
      params:
        - trials.train.${key}
        - noise.tiers
      outs:
        - models/trials/runs/${key}

  trials-evaluate:
    foreach: ${trials.train}
    do:
      cmd: ${stage} trials-evaluate ${key}
      deps:
        - models/trials/runs/${key}
        - data/silhouettes
        - data/noise
        - data/trials/${item.split}
        - ${code}/stages/evaluate.py
        - ${code}/config/base.py
        - ${code}/config/results.py
        - ${code}/data/dataset.py
        - ${code}/data/picture_set.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/data/tasks.py
        - ${code}/evaluation/predictions.py
        - ${code}/evaluation/scores.py
        - ${code}/imaging/preprocess.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/names.py
        - ${code}/records/runs.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
      params:
        - evaluate
      outs:
        - results/trials/predictions/${key}.parquet
        - results/trials/scores/${key}.json: {cache: false}

  trials-enrol:
    foreach: ${trials.enrol}
    do:
      cmd: ${stage} trials-enrol ${key}
      deps:
        - models/trials/runs/${key}
        - data/raw
        - data/silhouettes
        - data/noise
        - ${code}/stages/trials/enrol.py
        - ${code}/data/dataset.py
        - ${code}/data/lots.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/deploy/enrolment.py
        - ${code}/deploy/export.py
        - ${code}/deploy/runtime.py
        - ${code}/deploy/tables.py
        - ${code}/evaluation/new_species.py
        - ${code}/imaging/decode.py
        - ${code}/imaging/formats.py
        - ${code}/imaging/preprocess.py
        - ${code}/imaging/silhouette.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/names.py
        - ${code}/records/runs.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
      params:
        - trials.enrol.${key}
        - evaluate
      outs:
        - results/trials/enrol/${key}.csv: {cache: false}

  trials-tables:
    foreach: ${trials.tables}
    do:
      cmd: ${stage} trials-tables ${key}
      deps:
        - results/predictions
        - results/scores
        - models/runs
        - models/trials/runs
        - results/trials/predictions
        - results/trials/scores
        - ${code}/stages/trials/tables.py
        - ${code}/config/base.py
        - ${code}/config/data.py
        - ${code}/config/results.py
        - ${code}/data/dataset.py
        - ${code}/data/groups.py
        - ${code}/data/lots.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/data/splits.py
        - ${code}/evaluation/comparisons.py
        - ${code}/evaluation/leaderboard.py
        - ${code}/evaluation/parts.py
        - ${code}/imaging/decode.py
        - ${code}/imaging/formats.py
        - ${code}/imaging/overlap.py
        - ${code}/imaging/preprocess.py
        - ${code}/imaging/silhouette.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/names.py
        - ${code}/records/runs.py
        - ${code}/records/scores.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
      params:
        - trials.tables.${key}
        - trials.train
        - evaluate
      outs:
        - results/trials/${key}.csv: {cache: false}

  colour-pictures:
    cmd: ${stage} colour-pictures
    deps:
      - ${colour.pictures.images}
      - ${code}/stages/colour/pictures.py
      - ${code}/config/base.py
      - ${code}/config/colour.py
      - ${code}/data/folders.py
      - ${code}/data/pictures.py
      - ${code}/data/places.py
      - ${code}/data/shards.py
      - ${code}/data/species.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/machine.py
      - ${code}/records/files.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - colour.pictures
    outs:
      - data/colour/pictures
      - ${colour_results}/left_out.csv: {cache: false}

  colour-duplicates:
    cmd: ${stage} colour-duplicates
    deps:
      - data/colour/pictures
      - ${code}/stages/colour/duplicates.py
      - ${code}/data/shards.py
      - ${code}/duplicates/candidates.py
      - ${code}/duplicates/groups.py
      - ${code}/duplicates/likeness.py
      - ${code}/duplicates/overlay.py
      - ${code}/duplicates/signature.py
      - ${code}/duplicates/stored.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/machine.py
      - ${code}/records/files.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    outs:
      - data/colour/duplicates

  colour-split:
    cmd: ${stage} colour-split
    deps:
      - data/colour/pictures
      - data/colour/duplicates
      - ${code}/stages/colour/split.py
      - ${code}/config/base.py
      - ${code}/config/colour.py
      - ${code}/data/allotment.py
      - ${code}/data/dataset.py
      - ${code}/data/lots.py
      - ${code}/data/picture_split.py
      - ${code}/data/shards.py
      - ${code}/duplicates/stored.py
      - ${code}/imaging/preprocess.py
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - colour.split
    outs:
      - data/colour/split
      - ${colour_results}/split.json: {cache: false}
      # Read back by the stage, so that images stay on their side when others are added.
      - ${colour_results}/sides.json: {cache: false, persist: true}

  colour-validate:
    cmd: ${stage} colour-validate
    deps:
      - data/colour/pictures
      - data/colour/duplicates
      - data/colour/split
      - ${species}
      - ${code}/stages/colour/validate.py
      - ${code}/config/base.py
      - ${code}/config/colour.py
      - ${code}/data/dataset.py
      - ${code}/data/picture_set.py
      - ${code}/data/shards.py
      - ${code}/data/species.py
      - ${code}/duplicates/stored.py
      - ${code}/imaging/preprocess.py
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/validation/gate.py
      - ${code}/validation/pictures.py
      - ${code}/validation/rules.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - colour.pictures
      - colour.split
    outs:
      - data/colour/validated.json
      - ${colour_results}/checks.json: {cache: false}

  colour-train:
    foreach: ${colour.train}
    do:
      cmd: ${stage} colour-train ${key}
      deps:
        - data/colour/validated.json
        - data/colour/pictures
        - data/colour/split
        - ${code}/stages/train.py
        - ${code}/config/base.py
        - ${code}/config/data.py
        - ${code}/config/training.py
        - ${code}/data/dataset.py
        - ${code}/data/picture_set.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/data/tasks.py
        - ${code}/imaging/noise.py
        - ${code}/imaging/preprocess.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/names.py
        - ${code}/records/runs.py
        - ${code}/training/activations.py
        - ${code}/training/augment.py
        - ${code}/training/batches.py
        - ${code}/training/checks.py
        - ${code}/training/hardware.py
        - ${code}/training/job.py
        - ${code}/training/muon.py
        - ${code}/training/resume.py
        - ${code}/training/ridge.py
        - ${code}/training/run.py
        - ${code}/training/schedule.py
        - ${code}/training/selection.py
        - ${code}/training/templates.py
        - ${code}/training/trainer.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
      params:
        - colour.train.${key}
      outs:
        - models/colour/runs/${key}

  colour-evaluate:
    foreach: ${colour.train}
    do:
      cmd: ${stage} colour-evaluate ${key}
      deps:
        - models/colour/runs/${key}
        - data/colour/pictures
        - data/colour/split
        - ${code}/stages/evaluate.py
        - ${code}/config/base.py
        - ${code}/config/results.py
        - ${code}/data/dataset.py
        - ${code}/data/picture_set.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/data/tasks.py
        - ${code}/evaluation/predictions.py
        - ${code}/evaluation/scores.py
        - ${code}/imaging/preprocess.py
        - ${code}/metrics.py
        - ${code}/models
        - ${code}/records/files.py
        - ${code}/records/names.py
        - ${code}/records/runs.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
      params:
        - colour.evaluate
      outs:
        - ${colour_results}/predictions/${key}.parquet
        - ${colour_results}/scores/${key}.json: {cache: false}

  colour-leaderboard:
    cmd: ${stage} colour-leaderboard
    deps:
      - ${colour_results}/predictions
      - ${colour_results}/scores
      - ${code}/stages/colour/leaderboard.py
      - ${code}/evaluation/classes.py
      - ${code}/evaluation/leaderboard.py
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/records/scores.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - colour.train
    outs:
      - ${colour_results}/leaderboard.csv: {cache: false}
      - ${colour_results}/averages.csv: {cache: false}
      - ${colour_results}/classes.csv: {cache: false}
      - ${colour_results}/confusions.csv: {cache: false}
      - ${colour_results}/calibration.csv: {cache: false}
    metrics:
      - ${colour_results}/metrics: {cache: false}

  colour-select:
    cmd: ${stage} colour-select
    deps:
      - models/colour/runs
      - ${code}/stages/select.py
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - colour.select
      - colour.train
    outs:
      - models/colour/selected
      - ${colour_results}/selection.json: {cache: false}
      - ${colour_results}/curves.csv: {cache: false}

  colour-refit:
    cmd: ${stage} colour-refit
    deps:
      - models/colour/selected
      - data/colour/validated.json
      - data/colour/pictures
      - data/colour/split
      - ${code}/stages/refit.py
      - ${code}/config/base.py
      - ${code}/config/data.py
      - ${code}/config/training.py
      - ${code}/data/dataset.py
      - ${code}/data/picture_set.py
      - ${code}/data/shards.py
      - ${code}/data/silhouette_set.py
      - ${code}/data/tasks.py
      - ${code}/imaging/noise.py
      - ${code}/imaging/preprocess.py
      - ${code}/metrics.py
      - ${code}/models
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/stages/train.py
      - ${code}/training/activations.py
      - ${code}/training/augment.py
      - ${code}/training/batches.py
      - ${code}/training/checks.py
      - ${code}/training/hardware.py
      - ${code}/training/job.py
      - ${code}/training/muon.py
      - ${code}/training/resume.py
      - ${code}/training/ridge.py
      - ${code}/training/run.py
      - ${code}/training/schedule.py
      - ${code}/training/selection.py
      - ${code}/training/templates.py
      - ${code}/training/trainer.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - colour.refit
    outs:
      - models/colour/refit

  colour-release:
    cmd: ${stage} colour-release
    deps:
      - models/colour/selected
      - models/colour/refit
      - data/colour/pictures
      - data/colour/split
      - ${code}/stages/release.py
      - ${code}/data/dataset.py
      - ${code}/data/picture_set.py
      - ${code}/data/shards.py
      - ${code}/data/silhouette_set.py
      - ${code}/data/strangers.py
      - ${code}/data/tasks.py
      - ${code}/data/unrelated.py
      - ${code}/deploy/doubt.py
      - ${code}/deploy/export.py
      - ${code}/deploy/runtime.py
      - ${code}/deploy/tables.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/imaging/preprocess.py
      - ${code}/imaging/silhouette.py
      - ${code}/models
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - colour.release
    outs:
      - models/colour.onnx
      - models/colour-holdout.onnx
      - ${colour_results}/release.json: {cache: false}

  colour-benchmark:
    cmd: ${stage} colour-benchmark
    deps:
      - models/colour/runs
      - ${colour_results}/selection.json
      - data/colour/pictures
      - data/colour/split
      - ${code}/stages/benchmark.py
      - ${code}/config/base.py
      - ${code}/config/results.py
      - ${code}/data/dataset.py
      - ${code}/data/picture_set.py
      - ${code}/data/shards.py
      - ${code}/data/silhouette_set.py
      - ${code}/data/tasks.py
      - ${code}/deploy/comparison.py
      - ${code}/deploy/export.py
      - ${code}/deploy/quantise.py
      - ${code}/deploy/runtime.py
      - ${code}/deploy/tables.py
      - ${code}/deploy/timing.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/preprocess.py
      - ${code}/imaging/silhouette.py
      - ${code}/metrics.py
      - ${code}/models
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - colour.benchmark
      - colour.release
    outs:
      - models/colour/benchmark
      - ${colour_results}/latency.csv: {cache: false}
      - ${colour_results}/int8.csv: {cache: false}

  colour-report:
    cmd: ${stage} colour-report
    deps:
      - data/colour/pictures
      - data/colour/split
      - models/colour/runs
      - ${colour_results}/predictions
      - ${colour_results}/scores
      - ${colour_results}/left_out.csv
      - ${colour_results}/split.json
      - ${colour_results}/checks.json
      - ${colour_results}/selection.json
      - ${colour_results}/release.json
      - ${colour_results}/leaderboard.csv
      - ${colour_results}/averages.csv
      - ${colour_results}/classes.csv
      - ${colour_results}/confusions.csv
      - ${colour_results}/calibration.csv
      - ${colour_results}/latency.csv
      - ${colour_results}/int8.csv
      - ${code}/stages/colour/report.py
      - ${code}/config/base.py
      - ${code}/config/results.py
      - ${code}/data/dataset.py
      - ${code}/data/picture_set.py
      - ${code}/data/shards.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/imaging/preprocess.py
      - ${code}/records/files.py
      - ${code}/records/names.py
      - ${code}/records/runs.py
      - ${code}/records/scores.py
      - ${code}/report/colour
      - ${code}/report/common
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - colour.report
    outs:
      - ${colour_results}/report.html

  vlm-vectors:
    cmd: ${stage} vlm-vectors
    deps:
      - data/raw
      - ${code}/stages/vlm/vectors.py
      - ${code}/config/base.py
      - ${code}/config/vlm.py
      - ${code}/data/gallery.py
      - ${code}/data/lots.py
      - ${code}/data/shards.py
      - ${code}/data/unrelated.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/imaging/preprocess.py
      - ${code}/records/bundles.py
      - ${code}/records/files.py
      - ${code}/vlm/architectures.py
      - ${code}/vlm/branches.py
      - ${code}/vlm/hooks.py
      - ${code}/vlm/journal.py
      - ${code}/vlm/likelihood.py
      - ${code}/vlm/looking.py
      - ${code}/vlm/model.py
      - ${code}/vlm/prompts.py
      - ${code}/vlm/sampling.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - vlm.model
      - vlm.gallery
    outs:
      - data/vlm/vectors/species

  vlm-own:
    foreach: ${vlm.own}
    do:
      cmd: ${stage} vlm-own ${key}
      deps:
        - ${item}
        - ${code}/stages/vlm/own.py
        - ${code}/config/base.py
        - ${code}/config/vlm.py
        - ${code}/data/folders.py
        - ${code}/data/gallery.py
        - ${code}/data/lots.py
        - ${code}/data/shards.py
        - ${code}/imaging/decode.py
        - ${code}/imaging/formats.py
        - ${code}/imaging/picture.py
        - ${code}/imaging/preprocess.py
        - ${code}/records/bundles.py
        - ${code}/records/files.py
        - ${code}/vlm/architectures.py
        - ${code}/vlm/branches.py
        - ${code}/vlm/hooks.py
        - ${code}/vlm/likelihood.py
        - ${code}/vlm/looking.py
        - ${code}/vlm/model.py
        - ${code}/vlm/prompts.py
        - ${code}/vlm/sampling.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
      params:
        - vlm.model
        - vlm.own.${key}
      outs:
        - data/vlm/vectors/own-${key}

  vlm-baselines:
    cmd: ${stage} vlm-baselines
    deps:
      - data/raw
      - ${code}/stages/vlm/baselines.py
      - ${code}/config/base.py
      - ${code}/config/vlm.py
      - ${code}/data/gallery.py
      - ${code}/data/lots.py
      - ${code}/data/shards.py
      - ${code}/data/unrelated.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/imaging/preprocess.py
      - ${code}/models/dinov2.py
      - ${code}/models/normalising.py
      - ${code}/records/bundles.py
      - ${code}/records/files.py
      - ${code}/vlm/baselines.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - vlm.gallery
    outs:
      - data/vlm/baselines

  vlm-retrieval:
    cmd: ${stage} vlm-retrieval
    deps:
      - data/vlm/vectors/species
      - data/vlm/baselines
      - ${code}/stages/vlm/retrieval.py
      - ${code}/metrics.py
      - ${code}/records/bundles.py
      - ${code}/records/files.py
      - ${code}/vlm/retrieval.py
      - ${code}/vlm/space.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - vlm.retrieval
    outs:
      - data/vlm/retrieval

  vlm-naming:
    cmd: ${stage} vlm-naming
    deps:
      - data/raw
      - ${species}
      - ${code}/stages/vlm/naming.py
      - ${code}/config/base.py
      - ${code}/config/vlm.py
      - ${code}/data/gallery.py
      - ${code}/data/lots.py
      - ${code}/data/shards.py
      - ${code}/data/species.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/imaging/preprocess.py
      - ${code}/records/bundles.py
      - ${code}/records/files.py
      - ${code}/vlm/architectures.py
      - ${code}/vlm/branches.py
      - ${code}/vlm/hooks.py
      - ${code}/vlm/journal.py
      - ${code}/vlm/likelihood.py
      - ${code}/vlm/looking.py
      - ${code}/vlm/model.py
      - ${code}/vlm/naming.py
      - ${code}/vlm/parsing.py
      - ${code}/vlm/prompts.py
      - ${code}/vlm/sampling.py
      - ${code}/vlm/space.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - vlm.model
      - vlm.gallery
      - vlm.naming
    outs:
      - data/vlm/naming

  vlm-likelihood:
    cmd: ${stage} vlm-likelihood
    deps:
      - data/raw
      - ${code}/stages/vlm/likelihood.py
      - ${code}/config/base.py
      - ${code}/config/vlm.py
      - ${code}/data/gallery.py
      - ${code}/data/lots.py
      - ${code}/data/shards.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/imaging/preprocess.py
      - ${code}/records/bundles.py
      - ${code}/records/files.py
      - ${code}/vlm/architectures.py
      - ${code}/vlm/branches.py
      - ${code}/vlm/hooks.py
      - ${code}/vlm/journal.py
      - ${code}/vlm/likelihood.py
      - ${code}/vlm/looking.py
      - ${code}/vlm/model.py
      - ${code}/vlm/prompts.py
      - ${code}/vlm/sampling.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - vlm.model
      - vlm.gallery
      - vlm.likelihood
    outs:
      - data/vlm/likelihood

  vlm-steering:
    cmd: ${stage} vlm-steering
    deps:
      - data/vlm/vectors/species
      - ${code}/stages/vlm/steering.py
      - ${code}/config/base.py
      - ${code}/config/vlm.py
      - ${code}/data/gallery.py
      - ${code}/data/lots.py
      - ${code}/data/shards.py
      - ${code}/imaging/decode.py
      - ${code}/imaging/formats.py
      - ${code}/imaging/picture.py
      - ${code}/imaging/preprocess.py
      - ${code}/records/bundles.py
      - ${code}/records/files.py
      - ${code}/vlm/architectures.py
      - ${code}/vlm/branches.py
      - ${code}/vlm/hooks.py
      - ${code}/vlm/journal.py
      - ${code}/vlm/labels.csv
      - ${code}/vlm/labels.py
      - ${code}/vlm/likelihood.py
      - ${code}/vlm/model.py
      - ${code}/vlm/prompts.py
      - ${code}/vlm/sampling.py
      - ${code}/vlm/space.py
      - ${code}/vlm/steering.py
      - ${code}/vlm/trials.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - vlm.model
      - vlm.retrieval.reported
      - vlm.steering
    outs:
      - data/vlm/steering

  vlm-probes:
    cmd: ${stage} vlm-probes
    deps:
      - data/vlm/vectors/species
      - data/vlm/retrieval
      - ${species}
      - ${code}/stages/vlm/probes.py
      - ${code}/config/base.py
      - ${code}/config/vlm.py
      - ${code}/data/species.py
      - ${code}/records/bundles.py
      - ${code}/records/files.py
      - ${code}/vlm/naming.py
      - ${code}/vlm/probes.py
      - ${code}/vlm/space.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - vlm.retrieval.reported
      - vlm.probes
    outs:
      - data/vlm/probes

  vlm-silhouettes:
    foreach: ${vlm.silhouettes}
    do:
      cmd: ${stage} vlm-silhouettes ${key}
      deps:
        - data/validated.json
        - data/silhouettes
        - data/noise
        - data/split
        - ${code}/stages/vlm/silhouettes.py
        - ${code}/config/base.py
        - ${code}/config/vlm.py
        - ${code}/data/dataset.py
        - ${code}/data/gallery.py
        - ${code}/data/lots.py
        - ${code}/data/shards.py
        - ${code}/data/silhouette_set.py
        - ${code}/imaging/decode.py
        - ${code}/imaging/formats.py
        - ${code}/imaging/picture.py
        - ${code}/imaging/preprocess.py
        - ${code}/records/bundles.py
        - ${code}/records/files.py
        - ${code}/vlm/architectures.py
        - ${code}/vlm/branches.py
        - ${code}/vlm/hooks.py
        - ${code}/vlm/journal.py
        - ${code}/vlm/likelihood.py
        - ${code}/vlm/looking.py
        - ${code}/vlm/model.py
        - ${code}/vlm/naming.py
        - ${code}/vlm/outlines.py
        - ${code}/vlm/probes.py
        - ${code}/vlm/prompts.py
        - ${code}/vlm/sampling.py
        - ${code}/vlm/space.py
        - ${code}/workspace/layout.py
        - ${code}/workspace/publishing.py
      params:
        - vlm.model
        - vlm.silhouettes.${key}
      outs:
        - results/predictions/${key}.parquet

  vlm-summary:
    cmd: ${stage} vlm-summary
    deps:
      - data/vlm/vectors/species
      - data/vlm/retrieval
      - data/vlm/naming
      - data/vlm/likelihood
      - data/vlm/steering
      - data/vlm/probes
      - ${species}
      - ${code}/stages/vlm/summary.py
      - ${code}/config/base.py
      - ${code}/config/vlm.py
      - ${code}/data/species.py
      - ${code}/records/bundles.py
      - ${code}/records/files.py
      - ${code}/vlm/confusion.py
      - ${code}/vlm/effects.py
      - ${code}/vlm/geometry.py
      - ${code}/vlm/guesses.py
      - ${code}/vlm/labels.csv
      - ${code}/vlm/labels.py
      - ${code}/vlm/naming.py
      - ${code}/vlm/parsing.py
      - ${code}/vlm/space.py
      - ${code}/vlm/summary.py
      - ${code}/workspace/layout.py
      - ${code}/workspace/publishing.py
    params:
      - vlm.model
      - vlm.gallery
      - vlm.retrieval
      - vlm.naming
      - vlm.likelihood
      - vlm.steering
      - vlm.probes
      - vlm.summary
    outs:
      - models/vlm
      - results/vlm: {cache: false}
      - results/vlm.json: {cache: false}
