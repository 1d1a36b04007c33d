"""The sides of a trial's split, which may leave out art styles or whole species."""

import pandas as pd

from whosthat.config.data import SplitSettings
from whosthat.config.trials import TrialSplit
from whosthat.data.dataset import UNUSED
from whosthat.data.lots import lot
from whosthat.data.splits import assign_sides
from whosthat.errors import WhosthatError


def new_species(labels: pd.Series, trial: TrialSplit, seed: int) -> list[str]:
    """Draws with other numbers share no species, so one can tune what another tests."""
    drawn = sorted(set(labels), key=lambda label: lot(seed, "new", label))
    end = trial.new_species * trial.draw
    if end >= len(drawn):
        raise WhosthatError(f"`new_species` times `draw` must stay below {len(drawn)} species.")
    return drawn[end - trial.new_species : end]


def barred(outlines: pd.DataFrame, trial: TrialSplit, seed: int) -> pd.Series:
    """The outlines that may neither train nor validate."""
    styles, known = outlines["style"], sorted(set(outlines["style"]))
    if unknown := sorted({*trial.styles, *trial.test_styles} - set(known)):
        raise WhosthatError(f"there is no style `{unknown[0]}`; there are {', '.join(known)}.")
    is_new = outlines["label"].isin(new_species(outlines["label"], trial, seed))
    return is_new | ~styles.isin(trial.styles or known) | styles.isin(trial.test_styles)


def trial_sides(outlines: pd.DataFrame, trial: TrialSplit, settings: SplitSettings) -> pd.Series:
    used = outlines[~barred(outlines, trial, settings.seed)]
    sides = assign_sides(used["label"], used["group"], settings).reindex(outlines.index)
    if trial.test_styles:  # a near duplicate of another style's outline would be no test
        is_novel = outlines["label"].isin(used["label"]) & ~outlines["group"].isin(used["group"])
        is_tested = is_novel & outlines["style"].isin(trial.test_styles)
        sides = sides.replace("test", "train").mask(is_tested, "test")
    return sides.fillna(UNUSED)
