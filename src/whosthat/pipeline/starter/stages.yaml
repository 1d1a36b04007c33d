# Every stage's command is the same: src/whosthat/stages.py says which function it runs.
# A stage depends on its code through a file in .fingerprints, which ignores comments.
# Outputs marked `cache: false` are small, and live in Git. DVC deletes a stage's outputs before it
# runs, unless they `persist`. Those of the long stages do not, since that ends the run cache.
# Studies and `whosthat init` get the stages that their params.yaml needs. So does this file,
# when a section is added or removed. docs/reference.md has the details.

vars:
  - layout:
      format: 2
      sections:
        [colour, colour.benchmark, fetch, project, silhouettes, trials, vlm, vlm.own, vlm.silhouettes]
  - root: .
  - colour_results: results/colour
  # PYTHONPATH makes a queued experiment run its own copy of the code. A run's name is read
  # from DVC_STAGE, so that it never reaches the shell.
  - stage: PYTHONPATH=src python -m whosthat.stages
  # DVC loops over these when params.yaml leaves them out or has `{}`. A bare `colour:` stops it.
  - trials: {splits: {}, train: {}, enrol: {}, tables: {}}
  - colour: {train: {}}
  - vlm: {own: {}, silhouettes: {}, taught: {adapters: {}, circuit: {}}}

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
  # It also checks params.yaml, before any other stage can use a name from it.
  fingerprint:
    cmd: ${stage} fingerprint
    deps:
      - params.yaml
      - ${root}/src/whosthat
      - ${root}/constraints.txt
    outs:
      - .fingerprints: {cache: false, persist: true}

  fetch:
    cmd: ${stage} fetch
    deps:
      - .fingerprints/fetch
      - ${root}/data/species.csv
    params: [fetch]
    outs: [data/fetched]

  ingest:
    cmd: ${stage} ingest
    deps:
      - .fingerprints/ingest
      - data/fetched
      - ${root}/data/species.csv
    outs:
      - data/raw: {persist: true}
      - results/unreadable.csv: {cache: false, persist: true}

  # Silhouettes

  silhouettes:
    cmd: ${stage} silhouettes
    deps: [.fingerprints/silhouettes, data/raw]
    params: [silhouettes]
    outs:
      - data/silhouettes: {persist: true}
      - results/no_outline.csv: {cache: false, persist: true}

  noise:
    cmd: ${stage} noise
    deps: [.fingerprints/noise, data/silhouettes]
    params: [noise]
    outs: [data/noise]

  split:
    cmd: ${stage} split
    deps: [.fingerprints/split, data/silhouettes, data/noise]
    params: [split]
    outs:
      - data/split: {persist: true}
      - results/split.json: {cache: false, persist: true}

  validate:
    cmd: ${stage} validate
    deps:
      - .fingerprints/validate
      - data/raw
      - data/silhouettes
      - data/noise
      - data/split
      - ${root}/data/species.csv
    params: [split]
    outs:
      - data/validated.json
      - results/checks.json: {cache: false, persist: true}

  train:
    foreach: ${train}
    do:
      cmd: ${stage} train
      deps: [.fingerprints/train, data/validated.json, data/silhouettes, data/noise, data/split]
      params:
        - train.${key}
        - noise.tiers
      outs:
        - models/runs/${key}/checkpoint.safetensors
        - models/runs/${key}/record.json

  evaluate:
    foreach: ${train}
    do:
      cmd: ${stage} evaluate
      deps:
        - .fingerprints/evaluate
        - models/runs/${key}
        - data/silhouettes
        - data/noise
        - data/split
      params: [evaluate]
      outs:
        - results/predictions/${key}.parquet: {persist: true}
        - results/scores/${key}.json: {cache: false, persist: true}
      metrics:
        - results/metrics/${key}.json: {cache: false, persist: true}

  leaderboard:
    cmd: ${stage} leaderboard
    deps: [.fingerprints/leaderboard, results/predictions, results/scores, data/silhouettes]
    params: [leaderboard, train, evaluate, vlm.silhouettes]
    outs:
      - results/leaderboard.csv: {cache: false, persist: true}
      - results/accuracy_by_iou.csv: {cache: false, persist: true}
      - results/confusions.csv: {cache: false, persist: true}
      - results/twins.csv: {cache: false, persist: true}

  select:
    cmd: ${stage} select
    deps: [.fingerprints/select, models/runs]
    params: [select, train]
    outs:
      - models/selected/checkpoint.safetensors: {persist: true}
      - models/selected/record.json: {persist: true}
      - results/selection.json: {cache: false, persist: true}
      - results/curves.csv: {cache: false, persist: true}

  refit:
    cmd: ${stage} refit
    deps:
      - .fingerprints/refit
      - models/selected
      - data/validated.json
      - data/silhouettes
      - data/noise
      - data/split
    params: [noise.tiers]
    outs: [models/refit/checkpoint.safetensors, models/refit/record.json]

  release:
    cmd: ${stage} release
    deps:
      - .fingerprints/release
      - models/selected
      - models/refit
      - data/silhouettes
      - data/noise
      - data/split
    params: [release]
    outs:
      - models/silhouette.onnx: {persist: true}
      - models/silhouette-holdout.onnx: {persist: true}
      - results/release.json: {cache: false, persist: true}

  benchmark:
    cmd: ${stage} benchmark
    deps:
      - .fingerprints/benchmark
      - models/runs
      - results/selection.json
      - results/release.json
      - data/silhouettes
      - data/noise
      - data/split
    params: [benchmark, release]
    outs:
      - models/benchmark: {persist: true}
      - results/latency.csv: {cache: false, persist: true}
      - results/int8.csv: {cache: false, persist: true}

  report:
    cmd: ${stage} report
    deps:
      - .fingerprints/report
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
      - data/vlm
      - results/trials
      - ${colour_results}/report.html
    params: [report, vlm.gallery, vlm.own, vlm.retrieval.reported]
    outs:
      - results/report.html: {persist: true}

  # Trials: runs on other splits of the silhouettes, which are never released

  trials-list:
    cmd: ${stage} trials-list
    deps: [.fingerprints/trials-list]
    params: [trials]
    outs:
      - results/trials/tables.json: {cache: false, persist: true}

  trials-split:
    foreach: ${trials.splits}
    do:
      cmd: ${stage} trials-split
      deps:
        - .fingerprints/trials-split
        - data/raw
        - data/silhouettes
        - data/noise
        - ${root}/data/species.csv
      params:
        - trials.splits.${key}
        - split
      outs:
        - data/trials/${key}
        - results/trials/splits/${key}/split.json: {cache: false, persist: true}
        - results/trials/splits/${key}/checks.json: {cache: false, persist: true}

  trials-train:
    foreach: ${trials.train}
    do:
      cmd: ${stage} trials-train
      deps:
        - .fingerprints/train
        - data/silhouettes
        - data/noise
        - data/trials/${item.split}
      params:
        - trials.train.${key}
        - noise.tiers
      outs:
        - models/trials/runs/${key}/checkpoint.safetensors
        - models/trials/runs/${key}/record.json

  trials-evaluate:
    foreach: ${trials.train}
    do:
      cmd: ${stage} trials-evaluate
      deps:
        - .fingerprints/evaluate
        - models/trials/runs/${key}
        - data/silhouettes
        - data/noise
        - data/trials/${item.split}
      params: [evaluate]
      outs:
        - results/trials/predictions/${key}.parquet: {persist: true}
        - results/trials/scores/${key}.json: {cache: false, persist: true}

  trials-enrol:
    foreach: ${trials.enrol}
    do:
      cmd: ${stage} trials-enrol
      deps:
        - .fingerprints/trials-enrol
        - models/trials/runs/${key}
        - data/raw
        - data/silhouettes
        - data/noise
      params:
        - trials.enrol.${key}
        - evaluate
      outs:
        - results/trials/enrol/${key}.csv: {cache: false, persist: true}

  trials-tables:
    foreach: ${trials.tables}
    do:
      cmd: ${stage} trials-tables
      deps:
        - .fingerprints/trials-tables
        - results/trials/tables.json
        - results/predictions
        - results/scores
        - models/runs
        - models/trials/runs
        - results/trials/predictions
        - results/trials/scores
      params:
        - trials.tables.${key}
        - trials.train
        - evaluate
      outs:
        - results/trials/${key}.csv: {cache: false, persist: true}

  # Colour pictures

  colour-pictures:
    cmd: ${stage} colour-pictures
    deps: [.fingerprints/colour-pictures, data/raw]
    params: [colour.pictures]
    outs:
      - data/colour/pictures: {persist: true}
      - ${colour_results}/left_out.csv: {cache: false, persist: true}

  colour-duplicates:
    cmd: ${stage} colour-duplicates
    deps: [.fingerprints/colour-duplicates, data/colour/pictures]
    params: [colour.pictures]
    outs: [data/colour/duplicates]

  colour-split:
    cmd: ${stage} colour-split
    deps: [.fingerprints/colour-split, data/colour/pictures, data/colour/duplicates]
    params: [colour.split]
    outs:
      - data/colour/split: {persist: true}
      - ${colour_results}/split.json: {cache: false, persist: true}
      # Read back by the stage, so that images stay in their split when others are added.
      - ${colour_results}/sides.json: {cache: false, persist: true}

  colour-validate:
    cmd: ${stage} colour-validate
    deps:
      - .fingerprints/colour-validate
      - data/colour/pictures
      - data/colour/duplicates
      - data/colour/split
      - ${root}/data/species.csv
    params: [colour.pictures, colour.split]
    outs:
      - data/colour/validated.json
      - ${colour_results}/checks.json: {cache: false, persist: true}

  colour-train:
    foreach: ${colour.train}
    do:
      cmd: ${stage} colour-train
      deps:
        - .fingerprints/train
        - data/colour/validated.json
        - data/colour/pictures
        - data/colour/split
        - ${root}/data/species.csv
      params:
        - colour.train.${key}
      outs:
        - models/colour/runs/${key}/checkpoint.safetensors
        - models/colour/runs/${key}/record.json

  colour-evaluate:
    foreach: ${colour.train}
    do:
      cmd: ${stage} colour-evaluate
      deps:
        - .fingerprints/evaluate
        - models/colour/runs/${key}
        - data/colour/pictures
        - data/colour/split
      params: [colour.evaluate]
      outs:
        - ${colour_results}/predictions/${key}.parquet: {persist: true}
        - ${colour_results}/scores/${key}.json: {cache: false, persist: true}
      metrics:
        - ${colour_results}/metrics/${key}.json: {cache: false, persist: true}

  colour-leaderboard:
    cmd: ${stage} colour-leaderboard
    deps:
      - .fingerprints/leaderboard
      - ${colour_results}/predictions
      - ${colour_results}/scores
    params: [colour.train]
    outs:
      - ${colour_results}/leaderboard.csv: {cache: false, persist: true}
      - ${colour_results}/averages.csv: {cache: false, persist: true}
      - ${colour_results}/classes.csv: {cache: false, persist: true}
      - ${colour_results}/confusions.csv: {cache: false, persist: true}
      - ${colour_results}/calibration.csv: {cache: false, persist: true}

  colour-select:
    cmd: ${stage} colour-select
    deps: [.fingerprints/select, models/colour/runs]
    params: [colour.select, colour.train]
    outs:
      - models/colour/selected/checkpoint.safetensors: {persist: true}
      - models/colour/selected/record.json: {persist: true}
      - ${colour_results}/selection.json: {cache: false, persist: true}
      - ${colour_results}/curves.csv: {cache: false, persist: true}

  colour-refit:
    cmd: ${stage} colour-refit
    deps:
      - .fingerprints/refit
      - models/colour/selected
      - data/colour/validated.json
      - data/colour/pictures
      - data/colour/split
      - ${root}/data/species.csv
    params: [colour.refit]
    outs: [models/colour/refit/checkpoint.safetensors, models/colour/refit/record.json]

  colour-release:
    cmd: ${stage} colour-release
    deps:
      - .fingerprints/release
      - models/colour/selected
      - models/colour/refit
      - data/colour/pictures
      - data/colour/split
    params: [colour.release]
    outs:
      - models/colour.onnx: {persist: true}
      - models/colour-holdout.onnx: {persist: true}
      - ${colour_results}/release.json: {cache: false, persist: true}

  colour-benchmark:
    cmd: ${stage} colour-benchmark
    deps:
      - .fingerprints/benchmark
      - models/colour/runs
      - ${colour_results}/selection.json
      - ${colour_results}/release.json
      - data/colour/pictures
      - data/colour/split
    params: [colour.benchmark, colour.release]
    outs:
      - models/colour/benchmark: {persist: true}
      - ${colour_results}/latency.csv: {cache: false, persist: true}
      - ${colour_results}/int8.csv: {cache: false, persist: true}

  colour-report:
    cmd: ${stage} colour-report
    deps:
      - .fingerprints/colour-report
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
    params: [colour.report, colour.pictures]
    outs:
      - ${colour_results}/report.html: {persist: true}

  # Inside a vision-language model

  vlm-vectors:
    cmd: ${stage} vlm-vectors
    deps:
      - .fingerprints/vlm-vectors
      - data/raw
      - ${root}/data/species.csv
    params: [vlm.model, vlm.gallery]
    outs: [data/vlm/vectors/species]

  vlm-own:
    foreach: ${vlm.own}
    do:
      cmd: ${stage} vlm-own
      deps:
        - .fingerprints/vlm-own
        - ${item}
      params:
        - vlm.model
        - vlm.own.${key}
      outs:
        - data/vlm/vectors/own-${key}

  vlm-baselines:
    cmd: ${stage} vlm-baselines
    deps: [.fingerprints/vlm-baselines, data/raw]
    params: [vlm.gallery]
    outs: [data/vlm/baselines]

  vlm-retrieval:
    cmd: ${stage} vlm-retrieval
    deps: [.fingerprints/vlm-retrieval, data/vlm/vectors/species, data/vlm/baselines]
    params: [vlm.retrieval]
    outs: [data/vlm/retrieval]

  vlm-naming:
    cmd: ${stage} vlm-naming
    deps:
      - .fingerprints/vlm-naming
      - data/raw
      - ${root}/data/species.csv
    params: [vlm.model, vlm.gallery, vlm.naming]
    outs: [data/vlm/naming]

  vlm-likelihood:
    cmd: ${stage} vlm-likelihood
    deps:
      - .fingerprints/vlm-likelihood
      - data/raw
      - ${root}/data/species.csv
    params: [vlm.model, vlm.gallery, vlm.likelihood]
    outs: [data/vlm/likelihood]

  vlm-steering:
    cmd: ${stage} vlm-steering
    deps: [.fingerprints/vlm-steering, data/vlm/vectors/species]
    params: [vlm.model, vlm.retrieval.reported, vlm.steering]
    outs: [data/vlm/steering]

  vlm-probes:
    cmd: ${stage} vlm-probes
    deps:
      - .fingerprints/vlm-probes
      - data/vlm/vectors/species
      - data/vlm/retrieval
      - ${root}/data/species.csv
    params: [vlm.retrieval.reported, vlm.probes]
    outs: [data/vlm/probes]

  vlm-silhouettes:
    foreach: ${vlm.silhouettes}
    do:
      cmd: ${stage} vlm-silhouettes
      deps:
        - .fingerprints/vlm-silhouettes
        - data/validated.json
        - data/silhouettes
        - data/noise
        - data/split
      params:
        - vlm.model
        - vlm.silhouettes.${key}
      outs:
        - results/predictions/${key}.parquet

  vlm-teach:
    foreach: ${vlm.taught.adapters}
    do:
      cmd: ${stage} vlm-teach
      deps: [.fingerprints/vlm-teach, data/raw]
      params:
        - vlm.taught.model
        - vlm.taught.gallery
        - vlm.taught.adapters.${key}
      outs:
        - data/vlm/adapters/${key}

  vlm-study:
    foreach: ${vlm.taught.adapters}
    do:
      cmd: ${stage} vlm-study
      deps:
        - .fingerprints/vlm-study
        - data/raw
        - data/vlm/adapters/${key}
        - ${root}/data/species.csv
      params:
        [vlm.taught.model, vlm.taught.gallery, vlm.taught.retrieval, vlm.taught.naming,
         vlm.taught.likelihood, vlm.taught.steering, vlm.taught.probes]
      outs:
        - data/vlm/studies/${key}

  vlm-circuit:
    foreach: ${vlm.taught.circuit}
    do:
      cmd: ${stage} vlm-circuit
      deps:
        - .fingerprints/vlm-circuit
        - data/raw
        - data/vlm/adapters/${key}
      params:
        - vlm.taught.model
        - vlm.taught.gallery
        - vlm.taught.circuit.${key}
      outs:
        - data/vlm/circuits/${key}

  vlm-summary:
    cmd: ${stage} vlm-summary
    deps:
      - .fingerprints/vlm-summary
      - data/vlm
      - ${root}/data/species.csv
    params: [vlm]
    outs:
      - models/vlm: {persist: true}
      - results/vlm: {cache: false, persist: true}
      - results/vlm.json: {cache: false, persist: true}

  # Brings MLflow up to date, and moves `@released`. An experiment leaves that to `dvc repro`.
  register:
    cmd: ${stage} register
    deps:
      - .fingerprints/register
      - results/leaderboard.csv
      - results/release.json
      - ${colour_results}/leaderboard.csv
      - ${colour_results}/release.json
      - results/vlm.json
    params: [project]
