"""Who's that Pokémon, in any picture. Needs only the base install."""

from whosthat.identify.answers import Answer, Guess
from whosthat.identify.identifier import Identifier

__all__ = ["Answer", "Guess", "Identifier"]
