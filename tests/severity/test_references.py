"""Against what R, statsmodels, xlogit and bivpois estimate on the same real tables."""

import re

import numpy as np
import pytest

from crashcast.severity import fit
from tests.severity.tables import SETS, real, real_file, reference

every_table = pytest.mark.parametrize("name", SETS)


def formula_of(known):
    return f"{known['outcome']} ~ {' + '.join(known['covariates'])}"


def check(fitted, known, *, close=1e-4, errors=1e-3):
    summary = fitted.summary()
    assert summary["log_likelihood"] == pytest.approx(known["loglik"], abs=1e-3)
    assert [summary["aic"], summary["bic"]] == pytest.approx([known["aic"], known["bic"]], abs=2e-3)
    assert fitted.coefficients == pytest.approx(known["coef"], abs=close)
    if errors:
        assert fitted.standard_errors == pytest.approx(known["se"], rel=errors)


@every_table
@pytest.mark.parametrize("kind", ["ordered", "mnl"])
def test_ordered_and_multinomial(name, kind):
    known = reference(f"{kind}_{name}")
    fits = [each for each in known["fits"] if re.match("statsmodels|R ordinal", each["tool"])]
    assert fits
    for each in fits:
        model = each["model"].replace("_", "-").replace("mnl", "multinomial")
        fitted = fit(real(name), formula_of(known), model)
        check(fitted, each, close=1e-3 if "bfgs" in each["call"] else 1e-4)


@every_table
@pytest.mark.parametrize("model", ["ppo", "generalized_ordered_logit"])
def test_partial_odds(name, model):
    known = reference(f"ppo_{name}")
    (theirs,) = (e for e in known["fits"] if e["model"] == model and "ordinal" in e["tool"])
    free = known["non_proportional"] if model == "ppo" else "all"
    # R's ordinal turns the sign of a freed coefficient.
    names = {n: n.removesuffix(".(Intercept)").replace(".", ":") for n in theirs["coef"]}
    coefficients = {own: theirs["coef"][n] * (-1 if ":" in own else 1) for n, own in names.items()}
    errors = {own: theirs["se"][n] for n, own in names.items()}
    fitted = fit(real(name), formula_of(known), "partial-odds", free=free)
    check(fitted, theirs | {"coef": coefficients, "se": errors})


@pytest.mark.parametrize("name", ["fra", "nass"])
def test_mixed_logit_with_the_same_draws(name):
    known = reference(f"mixed_logit_{name}")
    theirs = known["fits"][-1]
    fitted = fit(real_file(name), formula_of(known), "mixed-logit", random=theirs["random"])
    # Only one run there has errors from the Hessian.
    check(fitted, theirs, close=2e-3, errors=1e-3 * ("num_hess" in theirs["call"]))


COUNTS = {
    "health": ("health_australia", "doctorco + prescrib ~ sex + age + income"),
    "segments": ("brazil_segments", "ksi + other ~ log(prior_crashes) + urban"),
    "seriea": ("serie_a_1991", "g1 + g2 ~ pair(team1, team2) + pair(team2, team1)"),
}


@pytest.mark.parametrize("name", COUNTS)
def test_paired_counts(name):
    known, (table, formula) = reference(f"dibp_{name}"), COUNTS[name]
    for theirs in known["fits"]:
        call, options = theirs["call"], {"bootstrap": 0}
        if "l3 = ~sex" in call:
            options["covariance"] = "sex"
        if found := re.search(r"jmax = (\d)", call):
            options |= {"inflation": "discrete", "diagonal": int(found[1])}
        if found := re.search(r'distribution = "(\w+)', call):
            options["inflation"] = found[1]
        model = "double-poisson" if "zeroL3" in call else "bivariate-poisson"
        fitted = fit(real_file(table), formula, model, **options)
        assert fitted.parameters == theirs["k"]
        # One of theirs stopped short of the top.
        gain = fitted.log_likelihood - theirs["loglik"]
        assert -1e-6 < gain < (1e-3 if theirs["converged"] else 1e-2)
        own = dict(zip(("(l1)", "(l2)", "(l3)"), (*known["outcomes"], "(shared)"), strict=True))
        for key, value in theirs["coef"].items():
            rate, _, term = key.replace("log_prior", "log(prior_crashes)").partition(":")
            # The teams' effects are measured from another base there.
            if name != "seriea" or (rate not in ("(l1)", "(l2)") and theirs["converged"]):
                mine = fitted.coefficients[f"{own[rate]}:{term}" if term else key]
                assert mine == pytest.approx(value, abs=5e-3)


def test_bootstrap_errors_are_wider_than_the_hessians_where_counts_are_overdispersed():
    (theirs,) = (e for e in reference("dibp_segments")["fits"] if e["model"] == "bp")
    table, formula = COUNTS["segments"]
    fitted = fit(real_file(table), formula, "bivariate-poisson", bootstrap=60)
    ratios = np.divide(list(fitted.standard_errors.values()), list(theirs["se_hessian"].values()))
    assert ratios.min() > 0.9
    assert ratios.max() < 1.9
