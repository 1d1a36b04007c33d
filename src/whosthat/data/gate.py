"""Runs rules as Great Expectations suites, and names what broke them.

A table's `id` names the file to blame.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from whosthat.errors import WhosthatError
from whosthat.storage import atomic_write, write_json
from whosthat.workspace import Workspace

FILES_NAMED = 8


@dataclass(frozen=True)
class Rule:
    name: str
    meaning: str
    table: str
    expectation: gxe.Expectation


@dataclass(frozen=True)
class Outcome:
    rule: str
    meaning: str
    rows: int
    passed: bool
    offenders: list[str]


def equal(first: str, second: str) -> gxe.Expectation:
    # By default, a row with nulls on both sides would pass.
    return gxe.ExpectColumnPairValuesToBeEqual(
        column_A=first, column_B=second, ignore_row_if="neither"
    )


def between(column: str, **limits: Any) -> gxe.Expectation:
    """A null passes, so the column must hold one only where the rule does not apply."""
    return gxe.ExpectColumnValuesToBeBetween(column=column, **limits)


def _run_suite(context: Any, name: str, table: pd.DataFrame, rules: list[Rule]) -> list[Outcome]:
    for rule in rules:
        rule.expectation.meta = {"rule": rule.name}
    suite = gx.ExpectationSuite(name, [rule.expectation for rule in rules])
    asset = context.data_sources.add_pandas(name).add_dataframe_asset(name)
    batch = asset.add_batch_definition_whole_dataframe(name).get_batch({"dataframe": table})
    results = batch.validate(suite, result_format="COMPLETE").results
    by_rule = {result.expectation_config.meta["rule"]: result for result in results}
    outcomes = []
    for rule in rules:
        result = by_rule[rule.name]
        offenders = table["id"].loc[result.result.get("unexpected_index_list") or []].tolist()
        outcomes.append(Outcome(rule.name, rule.meaning, len(table), result.success, offenders))
    return outcomes


def require_passed(outcomes: list[Outcome]) -> None:
    lines = []
    for outcome in (outcome for outcome in outcomes if not outcome.passed):
        lines.append(f"  {outcome.rule} ({outcome.meaning}) is broken by:")
        lines += [f"    {name}" for name in outcome.offenders[:FILES_NAMED] or ["a missing column"]]
        if len(outcome.offenders) > FILES_NAMED:
            lines.append(f"    and {len(outcome.offenders) - FILES_NAMED:,} more")
    if any(not outcome.passed and outcome.rule == "hashes.bytes" for outcome in outcomes):
        lines.append("A shard is damaged. Run `whosthat repair`, then `dvc pull` or `dvc repro`.")
    if lines:
        raise WhosthatError("\n".join(["the data failed validation.", *lines]))


def run_rules(rules: list[Rule], tables: Mapping[str, Callable[[], pd.DataFrame]]) -> list[Outcome]:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    outcomes = []
    for name, build in tables.items():
        if own := [rule for rule in rules if rule.table == name]:
            outcomes += _run_suite(context, name, build(), own)
    return outcomes


def open_gate(workspace: Workspace, outcomes: list[Outcome], data_digest: str) -> None:
    require_passed(outcomes)
    passed = [{"rule": o.rule, "meaning": o.meaning, "rows": o.rows} for o in outcomes]
    with atomic_write(workspace.result("checks.json"), workspace.gate) as (checks, gate):
        write_json(checks, passed)
        write_json(gate, {"data_digest": data_digest})
    print(f"All {len(outcomes)} rules hold.")
