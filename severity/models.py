"""The models by name, and the one way to fit or load any of them."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from feeds.errors import BadInput, explain
from feeds.files import read_versioned
from feeds.table import quoted
from severity.cumulative import Cumulative, fit_ordered
from severity.fitted import FORMAT_VERSION, Classifier, Fitted
from severity.formula import Formula
from severity.mixed import Mixed, fit_mixed
from severity.multinomial import Multinomial, fit_multinomial
from severity.network import Network, fit_network
from severity.options import Options
from severity.partial_odds import fit_partial_odds
from severity.poisson import Poisson, covariance_formula, fit_poisson
from severity.rows import Rows, Source


class Kind(NamedTuple):
    fitted: type[Fitted]
    fit: Callable[[str, Formula, Rows, Options], Fitted]
    options: tuple[str, ...]


_COUNTS = ("shared", "exposure", "inflation", "diagonal", "bootstrap")

MODELS = frozendict(
    {
        "ordered-probit": Kind(Cumulative, fit_ordered, ("levels",)),
        "ordered-logit": Kind(Cumulative, fit_ordered, ("levels",)),
        "partial-odds": Kind(Cumulative, fit_partial_odds, ("levels", "free", "alpha")),
        "multinomial": Kind(Multinomial, fit_multinomial, ("levels", "shared", "omit")),
        "mixed-logit": Kind(Mixed, fit_mixed, ("levels", "shared", "omit", "random", "draws")),
        "bayes-net": Kind(Network, fit_network, ("levels", "score", "restarts")),
        "double-poisson": Kind(Poisson, fit_poisson, _COUNTS),
        "bivariate-poisson": Kind(Poisson, fit_poisson, (*_COUNTS, "covariance")),
        "inflated-poisson": Kind(Poisson, fit_poisson, (*_COUNTS, "covariance")),
    }
)


class Job(NamedTuple):
    """A formula and options that suit some models."""

    formula: Formula
    options: Options

    @classmethod
    def of(cls, formula: Formula, models: Iterable[str], given: dict[str, Any]) -> Job:
        try:
            options = Options(**{name: each for name, each in given.items() if each is not None})
        except ValidationError as error:
            raise BadInput(f"--{explain(error, most=1)}") from error
        models, taken = list(models), {"seed"}
        for model in models:
            if model not in MODELS:
                raise BadInput(f"--model: {quoted(model)} is none of {', '.join(MODELS)}")
            if issubclass(MODELS[model].fitted, Classifier) and len(formula.outcomes) != 1:
                raise BadInput(f"formula: {model} needs one outcome, as in 'severity ~ a + b'")
            taken |= {*MODELS[model].options}
        for name in sorted(options.model_fields_set - taken):
            raise BadInput(f"--{name} does not apply to {', '.join(models)}")
        inflated = options.inflation or "inflated-poisson" * ("inflated-poisson" in models)
        if "diagonal" in options.model_fields_set and inflated in ("", "poisson", "geometric"):
            raise BadInput("--diagonal applies only to a discrete --inflation")
        return cls(formula, options)

    @property
    def columns(self) -> list[str]:
        more = [*covariance_formula(self.options).inputs, self.options.exposure]
        return [*self.formula.outcomes, *self.formula.inputs, *filter(None, more)]

    def read(self, table: Source, *more: str, drop_blank: bool, decimal: str) -> Rows:
        columns = [*self.columns, *more]
        return Rows.of(table, columns, decimal=decimal).filled(columns, drop=drop_blank)

    def changed(self, **options: Any) -> Job:
        return self._replace(options=self.options.model_copy(update=options))

    def fit(self, model: str, rows: Rows) -> Fitted:
        return MODELS[model].fit(model, self.formula, rows, self.options)


def fit(
    table: Source,
    formula: str,
    model: str,
    *,
    drop_blank: bool = False,
    decimal: str = "",
    **options: Any,
) -> Fitted:
    """Fit the named model to a file, a data frame or a dict of columns."""
    job = Job.of(Formula.parse(formula), [model], options)
    rows = job.read(table, drop_blank=drop_blank, decimal=decimal)
    return job.fit(model, rows).model_copy(update={"rows_left_out": len(rows.table) - len(rows)})


def load(path: str | PathLike[str]) -> Fitted:
    data = read_versioned(Path(path), "severity model", FORMAT_VERSION, mark="formula")
    try:
        return MODELS.get(str(data.get("model")), MODELS["multinomial"]).fitted.model_validate(data)
    except ValidationError as error:
        raise BadInput(f"{path}: a damaged severity model: {explain(error)}") from error
