# The vision-language study on 493 species: `whosthat run vlm`. docs/vlm.md has its results.

fetch:
  official-artwork: &sprites
    location: https://github.com/PokeAPI/sprites
    digest: bf4c47ac82c33b330e33d98b8882d1cedb2f53e7
    last_species: 493
  game-sprites: *sprites

vlm:
  model:
    name: HuggingFaceTB/SmolVLM2-500M-Video-Instruct
    size: 384
  gallery: {species: 493, high: artwork, low: game}
  own: {}
  retrieval: {reported: 151}
  naming: {species: 493, samples: 10, temperature: 0.7, tokens: 16, described: 4, size: 256}
  likelihood: {species: 60}
  steering: {species: 12, layers: [4, 8, 16, 24], strengths: [1, 2, 4], samples: 10, tokens: 10}
  probes: {ridge: 0.1}
  summary: {permutations: 2000}
  silhouettes:
    vlm-zero-shot: {method: zero-shot, images: 50, size: 256}
    vlm-probe: {method: probe, images: 50, size: 256}

# The leaderboard that the model joins: one of a species' two outlines trains, and one is withheld.
silhouettes:
  size: 96
  frames: 4

# The tiers are fixed by the template's score. Never retune them to help a network.
noise:
  seed: 0
  instances: 3
  tiers:
    moderate:
      blur: [0.01, 0.025]
      resolution: [0.25, 0.5]
      contrast: [0.45, 0.85]
      occlusions: 4
      occlusion_radius: [0.07, 0.2]
      occlusion_opacity: [0.4, 0.85]
      grain: [0.04, 0.11]
    hard:
      blur: [0.015, 0.035]
      resolution: [0.2, 0.4]
      contrast: [0.35, 0.65]
      occlusions: 5
      occlusion_radius: [0.08, 0.23]
      occlusion_opacity: [0.5, 0.9]
      grain: [0.06, 0.15]
    nightmare:
      blur: [0.02, 0.045]
      resolution: [0.16, 0.32]
      contrast: [0.27, 0.52]
      occlusions: 7
      occlusion_radius: [0.1, 0.24]
      occlusion_opacity: [0.5, 0.95]
      grain: [0.08, 0.17]

split:
  seed: 0
  grouping: near
  group_iou: 0.9
  far_iou: 0.75
  validation_share: 0.4

train:
  template:
    model: template
  swift:
    model: swift
    seed: 0
    epochs: 10
    steps_per_epoch: 80
    batch_size: 64
    lr: 0.003
    weight_decay: 0.2
    label_smoothing: 0.1
    balanced: true
    processes: 1
    augment:
      scale: 0.12
      aspect: 0.12
      shift: 0.04
      rotation: 0.2
      shear: 0.1
      warp: 0.04
      mirror: true
      unmoved: 0.35
      noise: {moderate: 0.4, hard: 0.1}

evaluate:
  resamples: 2000
  seed: 0

leaderboard:
  confused_pairs: 10
  twin_iou: 0.97

select:
  validate_on: [familiar-moderate, withheld-clean]

release:
  tolerance: 0.001

benchmark:
  batches: [1, 64]
  seconds: 1.0
  int8_max_loss: 0.005
  int8_min_speedup: 1.1

report:
  examples: 8
