"""Parameters of the stages that look inside a vision-language model."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from whosthat.config.base import Device, InNameOrder, Name, Revision, Section, Seed

TileSize = Annotated[int, Field(ge=64, le=2048, multiple_of=64)]


class ModelSettings(Section):
    name: str = Field(min_length=1)  # on Hugging Face, or a folder
    revision: Revision | None = None
    size: TileSize
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    device: Device = "auto"
    batch: PositiveInt = 8

    def at(self, size: int | None) -> Self:
        """For a stage that may have a size of its own."""
        return self.model_copy(update={"size": size or self.size})


class GallerySettings(Section):
    species: int = Field(ge=4)
    high: str  # the styles of the two pictures of each species
    low: str


class RetrievalSettings(Section):
    reported: int = Field(ge=2)  # later species choose layers and strengths
    layer: int | None = Field(None, ge=0)


class Sampling(Section):
    seed: Seed = 0
    samples: int = Field(10, ge=1, le=100)
    temperature: float = Field(0.7, ge=0)
    tokens: int = Field(20, ge=1, le=1000)


class NamingSettings(Sampling):
    species: PositiveInt
    described: int = Field(ge=0)
    size: TileSize | None = None


class LikelihoodSettings(Section):
    seed: Seed = 0
    species: int = Field(ge=2)


class SteeringSettings(Sampling):
    species: int = Field(ge=2)
    layers: list[PositiveInt] = Field(min_length=1)
    strengths: list[PositiveFloat] = Field(min_length=1)


class ProbeSettings(Section):
    seed: Seed = 0
    ridge: PositiveFloat = 0.1


class SummarySettings(Section):
    seed: Seed = 0
    permutations: int = Field(2000, ge=100, le=100_000)


class SilhouetteRun(Section):
    method: Literal["zero-shot", "probe"]
    images: int = Field(ge=2)
    size: TileSize | None = None


class VlmParams(Section):
    model: ModelSettings
    gallery: GallerySettings
    # A file or a folder of one subject, by name.
    own: Annotated[dict[Name, str], InNameOrder] = Field(default_factory=dict)
    retrieval: RetrievalSettings
    naming: NamingSettings
    likelihood: LikelihoodSettings
    steering: SteeringSettings
    probes: ProbeSettings
    summary: SummarySettings
    silhouettes: Annotated[dict[Name, SilhouetteRun], InNameOrder] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _species_are_left_to_choose_on(self) -> Self:
        if self.retrieval.reported > self.gallery.species - 2:
            raise ValueError("retrieval.reported must leave two or more of gallery.species")
        return self
