# The 150-class colour study: `whosthat run photos`. docs/results.md has its results.

fetch:
  kaggle-photos:
    location: lantian773030/pokemonclassification/versions/1
  official-artwork:
    location: https://github.com/PokeAPI/sprites
    digest: bf4c47ac82c33b330e33d98b8882d1cedb2f53e7
    last_species: 151

colour:
  pictures:
    images: data/raw
    size: 256
    extra_sources: [official-artwork]

  split:
    seed: 0
    validation_share: 0.15
    test_share: 0.15
    # The study's protocol: training images, copied into a test.
    copied: 15
    leaked_tests: [copied]

  train:
    study: &study
      model: shallow
      size: 64
      epochs: 20
      batch_size: 32
      lr: 0.001
      cpu_bfloat16: true
      patience: 5
      lr_patience: 3
      augment: {scale: 0.2, shear: 0.1, mirror: true}
      validate_on: [copied-leaked, unseen]
      keep: lowest-copied-loss
    study-grey:
      <<: *study
      model: shallow-grey
    study-binary:
      <<: *study
      model: shallow-binary
    siglip2:
      model: google/siglip2-base-patch16-224
      trim: true
      extra: true
      cpu_bfloat16: true
      names: ["a picture of the pokémon {}.", "{} pokemon"]
      # Validation photos gain nothing above this, and the species without any go on losing.
      picture_weight: 0.4

  evaluate: {resamples: 2000, seed: 0}
  select: {validate_on: [unseen]}
  refit: false
  release: {tolerance: 0.005, sure_above: 0.75, int8_max_loss: 0.01}
  benchmark: {batches: [1, 8], seconds: 1.0, images: 128, int8_max_loss: 0.005, int8_min_speedup: 1.1}
  report:
    examples: 24
    notes:
      study: The study's network and recipe.
      study-grey: The same on grey images.
      study-binary: The same on black and white.
