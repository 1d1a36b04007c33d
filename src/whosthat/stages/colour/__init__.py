"""The stages that colour has to itself. From `train` to `benchmark`, it shares the others."""
