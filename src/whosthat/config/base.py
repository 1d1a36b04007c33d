"""What all parameter sections share."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

# Names become file names, DVC stage names and MLflow metric names.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=60)]
Share = Annotated[float, Field(ge=0, le=1)]
Device = Literal["auto", "cpu", "cuda"]
# A branch or a tag can move; a commit cannot.
Revision = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def _by_name(entries: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(entries.items()))


# DVC does not see a change in the order of keys, so that order must not reach any output.
InNameOrder = AfterValidator(_by_name)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
