"""Looking inside a vision-language model. Only the modules that run it need torch."""
