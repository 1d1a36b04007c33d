"""Parameters of the stages that look inside a vision-language model."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from whosthat.config.base import Device, InNameOrder, Name, Revision, Section, Seed, Share

TileSize = Annotated[int, Field(ge=64, le=2048, multiple_of=16)]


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
    silhouettes: bool = False  # of the high pictures, as a third style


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


class Study(Section):
    """One model, on one gallery."""

    model: ModelSettings
    gallery: GallerySettings
    retrieval: RetrievalSettings
    naming: NamingSettings
    likelihood: LikelihoodSettings
    steering: SteeringSettings
    probes: ProbeSettings
    summary: SummarySettings

    @model_validator(mode="after")
    def _species_are_left_to_choose_on(self) -> Self:
        if self.retrieval.reported > self.gallery.species - 2:
            raise ValueError("retrieval.reported must leave two or more of gallery.species")
        return self


class Teaching(Section):
    """A low-rank adapter. With no steps, it leaves the model as it is."""

    seed: Seed = 0
    species: int = Field(ge=2)  # drawn from the gallery; the others stay untaught
    exposures: list[PositiveInt] = Field([1], min_length=1)  # how often one is shown, by turns
    styles: list[Name] = Field(min_length=1)
    validate_on: Name | None = None  # a style that is not taught
    copies: PositiveInt = 1  # of each picture; all but the first are moved and mirrored
    steps: int = Field(ge=0)
    batch: PositiveInt = 8
    lr: PositiveFloat = 1e-3
    rank: PositiveInt = 16
    layers: tuple[PositiveInt, PositiveInt]  # the first and the last
    rehearsal: Share = 0.1  # of the steps, which repeat the model's own answers to other questions


class CircuitSettings(Section):
    seed: Seed = 0
    pairs: PositiveInt  # to choose components on, and as many of other species to test them
    style: Literal["high", "low"] = "high"
    shares: list[Share] = Field([0.01, 0.02, 0.05, 0.1, 0.15], min_length=1)
    random_sets: PositiveInt = 3
    confirmed: PositiveInt = 12  # top components that are also patched alone
    confined: Teaching | None = None  # an adapter in a few layers, which the method should find


class TaughtStudy(Study):
    adapters: Annotated[dict[Name, Teaching], InNameOrder]
    circuit: dict[Name, CircuitSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _tests_an_unseen_style(self) -> Self:
        if self.adapters.keys() - {"untaught"} != {"taught"} or self.circuit.keys() - {"taught"}:
            raise ValueError("`adapters` has `taught` and perhaps `untaught`; `circuit`, the first")
        for name, each in self.adapters.items():
            if self.gallery.high in (*each.styles, each.validate_on):
                raise ValueError(f"adapters.{name}: `gallery.high` is the test, and cannot teach")
        return self


class VlmParams(Study):
    # A file or a folder of one subject, by name.
    own: Annotated[dict[Name, str], InNameOrder] = Field(default_factory=dict)
    silhouettes: Annotated[dict[Name, SilhouetteRun], InNameOrder] = Field(default_factory=dict)
    taught: TaughtStudy | None = None
