"""The stages that look inside a vision-language model. Each takes the `vlm` section."""
