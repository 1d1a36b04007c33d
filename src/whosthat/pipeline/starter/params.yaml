# Its name in MLflow. The id tells its clones from another project of that name.
project: PROJECT

colour:
  pictures:
    images: IMAGES
    size: 256

  split:
    seed: 0
    validation_share: 0.15
    test_share: 0.15
    # When your train, val and test folders share a picture: `stop`, or `repair` the split.
    leaks: stop

  # Each entry is a run, and the best on validation data is released. To spend more, remove a #.
  train:
    # siglip2: {model: google/siglip2-base-patch16-224, kernel: true, cpu_bfloat16: true}
    # convnext: {model: timm/convnext_tiny.fb_in22k, size: 128, kernel: true, cpu_bfloat16: true}
    dinov2:
      model: dinov2
      pretrained: true
      size: 112
      kernel: true
      cpu_bfloat16: true
      # Above 0, the last blocks are tuned too, with the keys below. It is slower, and often better.
      tune_blocks: 0
      epochs: 3
      batch_size: 32
      lr: 0.00005
      weight_decay: 0.05
      label_smoothing: 0.1
      patch_share: 0.33

  evaluate: {resamples: 2000, seed: 0}
  select: {validate_on: [unseen]}
  # `true` trains the winner again, with the test images. That model has no test score of its own.
  refit: false
  # models/colour-small.onnx has 8-bit weights, unless they lose more than `small_max_loss`.
  release: {tolerance: 0.005, small_max_loss: 0.015}
  # To time each network under PyTorch and ONNX Runtime:
  # benchmark: {batches: [1], seconds: 0.5, images: 32, int8_max_loss: 0.005, int8_min_speedup: 1.1}
  report: {examples: 12}
