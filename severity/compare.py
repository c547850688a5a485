"""Models side by side: how well each fits, and how well it predicts rows that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, get_args

import numpy as np

from feeds.arrays import Bools, Floats, Ints
from feeds.errors import BadInput
from feeds.table import quoted
from severity import measures, splits
from severity.fitted import Classifier, Fitted, criteria, log_chances
from severity.formula import Formula
from severity.levels import outcome
from severity.measures import Figures
from severity.models import MODELS, Job
from severity.network import Network
from severity.options import Options, Score
from severity.poisson import Poisson
from severity.rows import Rows, Source, category_key

FORMAT_VERSION = 1
BASELINE = "constants"  # the plain shares, or the plain means of two counts
FOLDS = 5

# Each is the next with something held fixed. The constants are within every regression.
_NESTED = (
    ("ordered-logit", "partial-odds"),
    ("multinomial", "mixed-logit"),
    ("double-poisson", "bivariate-poisson"),
    ("bivariate-poisson", "inflated-poisson"),
)


def compare(
    table: Source,
    formula: str,
    models: Sequence[str] = (),
    *,
    period: str = "",
    since: str | float = "",
    folds: int | None = None,
    severe: str | int = "",
    drop_blank: bool = False,
    decimal: str = "",
    advance: Callable[[float], None] = lambda _: None,
    **options: Any,
) -> Figures:
    """Holds out the rows whose `period` is `since` or later, or else each of the `folds`.

    `advance` is told each share of the work that is done.
    """
    parsed, since, severe = Formula.parse(formula), str(since), str(severe)
    paired = len(parsed.outcomes) > 1
    models = [models] if isinstance(models, str) else models
    models = models or [n for n, kind in MODELS.items() if (kind.fitted is Poisson) == paired]
    job = Job.of(parsed, models, options)
    if bool(period) != bool(since) or (period and folds):
        raise BadInput("give either both --period and --from, or --folds")
    rows = job.read(table, *filter(None, [period]), drop_blank=drop_blank, decimal=decimal)
    found = None if paired else outcome(rows, parsed.outcomes[0], job.options.levels, ordered=True)
    if period:
        held = [splits.later(rows, period, since)]
    else:
        held = splits.folds(len(rows), FOLDS if folds is None else folds, job.options.seed)
    levels = found.levels if found else []
    first_severe = _first_severe(levels, severe)
    # A fold that lacks a level must not quietly fit fewer.
    job = job.changed(levels=tuple(levels), bootstrap=0, effects=False)
    tests, notes = splits.predictable(rows, parsed.variables, held)
    trials, failures, entrants = {}, {}, _entrants(job, models, paired)
    for name, (model, own) in entrants.items():
        try:
            trials[name] = _Trial(own, model, rows, held, tests)
        except BadInput as error:
            if name == BASELINE:
                raise
            failures[name] = str(error)
        advance(1 / len(entrants))
    if len(trials) == 1:
        raise BadInput(next(iter(failures.values())))
    baseline = trials[BASELINE]
    results = {name: trial.figures(baseline, first_severe) for name, trial in trials.items()}
    best = max((trial.log_chances for trial in trials.values()), key=np.sum)
    for name, trial in trials.items():
        behind = measures.mean_gain(best - trial.log_chances)
        results[name]["near_best"] = behind["value"] <= 2 * (behind["error"] or np.inf)
    tested = len(baseline.log_chances)
    return {
        "format_version": FORMAT_VERSION,
        "formula": formula,
        "outcomes": parsed.outcomes,
        "levels": levels,
        "severe": levels[first_severe:],
        "split": f"{period} from {since}" if period else f"each of {len(held)} folds",
        "rows_fitted": baseline.fitted.rows,
        "rows_held_out": tested,
        "rows_left_out": len(rows.table) - len(rows),
        "notes": (found.notes if found else []) + notes,
        "models": results,
        "failures": failures,
        "likelihood_ratios": _likelihood_ratios({n: each.fitted for n, each in trials.items()}),
        "two_proportions": [
            {"one": one, "other": other}
            | measures.two_proportions(results[one]["accuracy"], results[other]["accuracy"], tested)
            for one, other in combinations(results if found else (), 2)
        ],
    }


class _Trial:
    """One model's predictions of held-out rows. Whatever it chooses, it chooses without them."""

    def __init__(
        self, job: Job, model: str, rows: Rows, held: list[Bools], tests: list[Bools]
    ) -> None:
        self._learned = rows if len(held) > 1 else rows[~held[0]]
        self.fitted = job.fit(model, self._learned)
        expected, observed, logs, totals = [], [], [], []
        for each, test in zip(held, (rows[own] for own in tests), strict=True):
            try:
                fit = job.fit(model, rows[~each]) if len(held) > 1 else self.fitted
            except BadInput as error:
                raise BadInput(
                    f"it fits all the rows, but not with a fold held out: {error}"
                ) from None
            expected.append(guess := fit.expect(test))
            observed.append(truth := fit.observed(test))
            if isinstance(fit, Classifier):
                logs.append(log_chances(guess, truth))
                totals.append((guess.sum(axis=0), np.bincount(truth, None, len(fit.levels))))
            else:
                logs.append(fit.log_chances(test))
                totals.append((guess.sum(axis=0), truth.sum(axis=1)))
        self.expected, self.log_chances = np.concatenate(expected), np.concatenate(logs)
        self.observed: Ints = np.concatenate(observed, axis=-1)
        self._totals = np.array(totals).transpose(1, 0, 2)  # expected and actual, by fold

    def figures(self, baseline: _Trial, first_severe: int) -> Figures:
        fitted = self.fitted
        figures = criteria(fitted.log_likelihood, fitted.parameters, fitted.rows)
        figures |= {
            "notes": fitted.notes,
            "held_out_log_likelihood": float(self.log_chances.sum()),
            "gain": measures.mean_gain(self.log_chances - baseline.log_chances),
            "totals": dict(zip(("expected", "actual"), self._totals.sum(1).tolist(), strict=True)),
            "mape": measures.aggregate_mape(*self._totals),
        }
        if isinstance(fitted, Network):
            # Its own likelihood is of every variable, so the severity's part stands for it.
            own = float(fitted.log_chances(self._learned).sum())
            figures |= {"log_likelihood": own, "aic": None, "aicc": None, "bic": None, "notes": []}
            figures |= {"arcs": len(fitted.arcs), "explanation": fitted.explain()}
        if isinstance(fitted, Classifier):
            figures |= measures.success(self.expected, self.observed)
            figures |= self._detection(baseline, first_severe)
        return figures

    def _detection(self, baseline: _Trial, first: int) -> Figures:
        severe = self.observed >= first
        if severe.all() or not severe.any():
            return {}
        chance, usual = (trial.expected[:, first:].sum(axis=1) for trial in (self, baseline))
        # Against the fold's own shares, whose small differences would otherwise pass for skill.
        lift: Floats = (chance - usual).round(12)
        return measures.roc(lift, severe) | {
            "likelier": measures.detection(chance > 0.5, severe),
            "balanced": measures.detection(lift > 0, severe),
        }


def _entrants(job: Job, models: Sequence[str], paired: bool) -> dict[str, tuple[str, Job]]:
    plain = Options(levels=job.options.levels, exposure=job.options.exposure, bootstrap=0)
    constants = Job(replace(job.formula, terms=[]), plain)
    entrants = {BASELINE: ("double-poisson" if paired else "multinomial", constants)}
    for model in models:
        if model == "bayes-net":
            # It finds interactions for itself.
            alone = replace(job.formula, terms=[(each,) for each in job.formula.variables])
            given = "score" in job.options.model_fields_set
            for score in [job.options.score] if given else get_args(Score.__value__):
                entrants[f"{model} {score}"] = (
                    model,
                    job._replace(formula=alone).changed(score=score),
                )
        elif model != "inflated-poisson" and "inflated-poisson" in models:
            entrants[model] = model, job.changed(inflation="")
        else:
            entrants[model] = model, job
    return entrants


def _first_severe(levels: list[str], severe: str) -> int:
    keys = list(map(category_key, levels))
    if severe and category_key(severe) not in keys[1:]:
        raise BadInput(f"--severe: {quoted(severe)} is not one of the levels above the first")
    return keys.index(category_key(severe)) if severe else 1


def _likelihood_ratios(fits: dict[str, Fitted]) -> list[Figures]:
    regressions = [name for name, each in fits.items() if not isinstance(each, Network)]
    return [
        {"smaller": small, "larger": large}
        | measures.likelihood_ratio(fits[large].log_likelihood - fits[small].log_likelihood, more)
        for small, large in (*((BASELINE, name) for name in regressions), *_NESTED)
        if {small, large} <= fits.keys()
        and (more := fits[large].parameters - fits[small].parameters) > 0
    ]
