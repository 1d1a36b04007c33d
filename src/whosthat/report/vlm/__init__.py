"""The section of the report on the vision-language model."""
