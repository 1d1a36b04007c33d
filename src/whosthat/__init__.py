"""Who's that Pokémon? From real images to a benchmarked ONNX model."""
