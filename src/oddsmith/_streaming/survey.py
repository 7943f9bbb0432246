"""The first pass: count the rows, gather levels and constants, learn the recipe from a sample."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oddsmith._input import Problem, Recipe, prepare, refuse_non_finite
from oddsmith._input.columns import Column, refuse_missing
from oddsmith._input.evaluate import Evaluator, check_expression, column_title
from oddsmith._input.factors import Factor, as_factor
from oddsmith._input.functions import Constants, n_constants, operands
from oddsmith._input.response import Outcome, response_parts
from oddsmith._input.syntax import Node, spell, walk
from oddsmith._input.vectors import check_finite
from oddsmith._kernels.columns import are_complete
from oddsmith._penalised.compress import Moments
from oddsmith._streaming.constants import Rule
from oddsmith._streaming.reading import Part, Reader
from oddsmith._streaming.sample import Sample, pooled
from oddsmith._streaming.sources import Batch, Source, place_of, renumbered
from oddsmith._streaming.squares import moments_of_part

SAMPLE_ROWS = 2**15
_SAMPLE_VALUES = 2**21
_FEW_ROWS = 4096
_MAX_LEVELS = 20_000


class Survey(NamedTuple):
    """`is_final` is false if something could not be evaluated without the constants in `rules`.

    `moments` are those of a Gaussian response and plain numeric columns. With them, the first
    batch's sample will do; `is_sampled` says that every batch gave one.
    """

    n_given: int
    n_rows: int = 0
    samples: tuple[Sample, ...] = ()
    size: int = 0
    rules: dict[Node, Rule] = {}  # noqa: RUF012
    is_final: bool = True
    names: tuple[str, ...] = ()
    y_name: str = "y"
    moments: Moments | None = None
    n_counted: int = 0
    is_sampled: bool = True

    @property
    def has_weight(self) -> bool:
        """Whether any sampled row counts."""
        return any(sample.keys.min() < np.inf for sample in self.samples)

    def merged(self, other: Survey) -> Survey:
        if not (self.n_rows and other.n_rows):
            return (self if self.n_rows else other)._replace(n_given=self.n_given + other.n_given)
        samples = self.samples + other.samples
        if len(samples) > 64 or sum(len(sample.keys) for sample in samples) > 3 * self.size:
            samples = (_limited(pooled(samples, self.size), self.size),)
        ours, theirs, moments = self.moments, other.moments, None
        if ours and theirs and (self.names, len(ours.mean)) == (other.names, len(theirs.mean)):
            moments = ours.merged(theirs)
        return self._replace(
            moments=moments,
            is_sampled=self.is_sampled and other.is_sampled,
            n_counted=self.n_counted + other.n_counted,
            n_given=self.n_given + other.n_given,
            n_rows=self.n_rows + other.n_rows,
            samples=samples,
            rules={call: rule.merged(other.rules[call]) for call, rule in self.rules.items()},
        )


def survey(source: Source, reader: Reader, **options: Any) -> tuple[Survey, Problem]:
    """Return the counts, and the sample as a Problem with the whole data's recipe and drops."""
    constants: dict[str, tuple[float, ...]] = {}
    is_thorough = False
    while True:
        task = partial(_survey_batch, reader, dict(constants), is_thorough, source.n_threads)
        found = source.fold(task, Survey.merged)
        if found is None or not found.n_given:
            raise ValueError("the data has no rows")
        if not found.n_rows:
            raise ValueError("no rows are left: every row has a missing value")
        constants |= {spell(call): rule.constants(call) for call, rule in found.rules.items()}
        if found.is_final and (found.is_sampled or (found.moments and found.has_weight)):
            break
        is_thorough = True
    sample = _limited(pooled(found.samples, found.size), found.size)

    def place(row: int) -> str:
        number, start, row = sample.places[row].tolist()
        return place_of(number, None if start < 0 else start, row)

    values = sample.values
    data, extras = values.get("X"), {key: values.get(key) for key in ("weights", "offset")}
    if data is None:
        # A column that was not read is still needed to expand a dot.
        data = {name: values.get(column_title(name), 0.0) for name in found.names}
        if "weights" in reader.named:
            data[reader.named["weights"]] = extras["weights"]
    y = (
        np.column_stack([values["y"], values["failures"]])
        if "failures" in values
        else values.get("y")
    )
    options |= extras | reader.named
    first, second = (data, y) if reader.formula is None else (reader.formula, data)
    with renumbered(place):
        problem = prepare(first, second, family=reader.family, constants=constants, **options)
    if reader.formula is None:
        outcome = problem.recipe.outcome._replace(name=found.y_name)
        problem = problem._replace(recipe=replace(problem.recipe, outcome=outcome))
    return found._replace(samples=()), problem._replace(n_dropped=found.n_given - found.n_rows)


def _limited(sample: Sample, size: int) -> Sample:
    if len(sample.keys) > size + _MAX_LEVELS:
        counts = {t: len(c.levels) for t, c in sample.marks.items() if isinstance(c, Factor)}
        title = max(counts, key=counts.__getitem__)
        raise ValueError(
            f"{title} has at least {counts[title]:,} levels: too many for data in batches"
        )
    return sample


def _survey_batch(
    reader: Reader, constants: Constants, is_thorough: bool, n_threads: int, batch: Batch
) -> Survey:
    is_gaussian = reader.family == "gaussian"
    part = reader.read(batch, "plain" if is_gaussian else "none")
    if not part.rows.count:
        return Survey(part.rows.given)
    # Finite moments show that every value is finite.
    moments = moments_of_part(part, n_threads) if is_gaussian else None
    if moments is None and not part.is_checked:
        part = reader.read(batch)
    rows = part.rows
    n_counted = rows.count if rows.weights is None else int(np.count_nonzero(rows.weights))
    found = Survey(
        rows.given, rows.count, names=part.names, y_name=part.y_name, moments=moments,
        n_counted=n_counted, is_sampled=is_thorough or not (moments and batch.number),
    )  # fmt: skip
    if not found.is_sampled:
        return found
    values: dict[str, Any] = {column_title(name): column for name, column in part.columns.items()}
    values |= zip(("y", "failures"), rows.observed, strict=False)
    values |= {key: v for key in ("weights", "offset") if (v := getattr(rows, key)) is not None}
    width = len(values)
    if part.matrix is not None:
        values["X"] = _finite_block(part, moments is not None, n_threads)
        width += values["X"].size // rows.count
    marks, rules, is_final = ({}, {}, True) if moments else _examine(part, reader.family, constants)

    size = min(SAMPLE_ROWS, max(_SAMPLE_VALUES // width, _FEW_ROWS))
    if is_gaussian:  # A rough start will do for one exact step.
        size = min(_FEW_ROWS, size if moments is None else 16 * width)
    share = size // batch.at_least + 1
    sample = _limited(Sample.of_batch(values, marks, rows, batch, share), share)
    return found._replace(samples=(sample,), size=size, rules=rules, is_final=is_final)


def _finite_block(part: Part, is_known: bool, n_threads: int) -> Any:
    assert part.matrix is not None
    blocks, n_rows, n_columns = part.matrix
    block: Any = blocks[0] if blocks else np.empty((n_rows, 0))
    values = block if isinstance(block, np.ndarray) else block.data
    if not (is_known or are_complete([values], n_threads)):
        refuse_non_finite(part.matrix, Recipe(False, n_columns, Outcome("y", None)), part.rows.kept)
    return block


def _examine(
    part: Part, family: str, constants: Constants
) -> tuple[dict[str, Column], dict[Node, Rule], bool]:
    """Evaluate what has levels, and what has constants to learn, as far as `constants` allow."""

    def unlearned(*nodes: Node) -> list[Node]:
        calls = (call for node in nodes for call in walk(node))
        return [call for call in calls if n_constants(call) and spell(call) not in constants]

    plan, observed, is_final = part.plan, part.rows.observed, True
    marks: dict[str, Column] = {}
    rules: dict[Node, Rule] = {}
    if plan is not None:
        evaluator = Evaluator(part.columns, constants, part.rows.kept)
        response = () if plan.response is None else response_parts(plan.response)
        for node in *response, *plan.offsets:
            check_expression(node, evaluator.variables)
        features = () if plan.plain else plan.features
        factors = [node for node in features if check_expression(node, evaluator.variables)]
        for call in unlearned(*response, *features, *plan.offsets):
            if unlearned(*operands(call)):
                is_final = False
            else:
                rules[call] = Rule.of(call, np.atleast_1d(evaluator.values(call.args[0])))
        for name, column in part.columns.items():
            # Truth values are a factor in any batch where some are missing.
            if isinstance(column, Factor) or column.dtype.kind == "b":
                marks[column_title(name)] = column
        if unlearned(*response, *factors):
            return marks, rules, False
        marks |= {spell(node): evaluator.factor(node) for node in factors if node.kind != "name"}
        if plan.response is not None:
            # The reference level may be in another batch, so it is left out here.
            observed = [
                evaluator.factor(node) if check_expression(node, evaluator.variables)
                else evaluator.values(node)
                for node in response
            ]  # fmt: skip
    for number, column in enumerate(observed):
        refuse_missing(column, part.y_name)
        if not isinstance(column, Factor) and column.dtype.kind == "f":
            check_finite(column, part.y_name, part.rows.kept)
        if family != "gaussian":  # Any number will do for that.
            marked = as_factor(column) if family == "multinomial" else column
            marks[f"response {number + 1}"] = marked
    return marks, rules, is_final
