"""The study's prompts, and the starts of answers that keep a small model from refusing them."""

NAMING, NAMING_START = "What is the Pokémon in the image?", "The Pokémon in the image is"
DESCRIBING = "Describe the Pokémon {}."
CREATURE = "Describe the creature in this sentence"
ANY_POKEMON, POKEMON_START = "Visualise any Pokémon. Just tell me the name.", "The Pokémon is"
ANY_ANIMAL, ANIMAL_START = "Visualise any animal. Just tell me the name.", "The animal is a"
