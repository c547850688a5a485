"""The severity models beside statsmodels, xlogit and pyAgrum, from a data frame on one core."""

import numpy as np
import pandas as pd
import pyagrum
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel
from xlogit import MixedLogit

from benchmarks.commands import crashcast
from benchmarks.timing import best, scratch
from crashcast.severity import fit
from tests.severity.tables import real, real_file, reference


def formula(outcome, columns):
    return f"{outcome} ~ {' + '.join(columns)}"


def unrepeated(rows=200_000):
    """Made up, with no two rows alike, so that merging equal rows gains nothing."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 11))).add_prefix("x")
    harm = table @ random.normal(0, 0.3, 11) + random.logistic(size=rows)
    return table.assign(severity=np.digitize(harm, [-1, 1, 3])), list(table)


def regressions():
    brazil = real("brazil200k"), reference("ordered_brazil200k")["covariates"]
    for name, (table, columns) in {"Brazil": brazil, "no row repeated": unrepeated()}.items():
        y, x = table.severity.to_numpy(), table[columns].to_numpy(float)
        for model in ("ordered-probit", "ordered-logit", "multinomial"):
            own, fitted = best(fit, table, formula("severity", columns), model)
            theirs, found = best(_statsmodels, model, y, x, runs=1 if "-" in model else 3)
            assert abs(fitted.log_likelihood - found.llf) < 0.01
            target = "15x" if "-" in model else "2x"
            yield f"`{model}`, 200,000 rows, {name}", own, "statsmodels", theirs, target


def _statsmodels(model, y, x):
    if model == "multinomial":
        return sm.MNLogit(y, sm.add_constant(x)).fit(disp=False)
    # Of its methods that reach the top, this is the quickest.
    ordered = OrderedModel(y, x, distr=model.removeprefix("ordered-"))
    return ordered.fit(method="bfgs", maxiter=500, disp=False)


def mixed():
    known, table = reference("mixed_logit_nass"), real("nass")
    columns, random = known["covariates"], known["fits"][0]["random"]
    own, fitted = best(
        lambda: fit(table, formula("severity3", columns), "mixed-logit", random=random), runs=2
    )
    x = np.zeros((rows := len(table), 3, 2, len(columns) + 1))
    x[:, 1, 0] = x[:, 2, 1] = np.c_[np.ones(rows), table[columns]]
    names = [f"{level}:{name}" for level in (1, 2) for name in ("constant", *columns)]
    chosen = np.eye(3)[table.severity3].ravel()
    long = (
        x.reshape(3 * rows, -1),
        chosen,
        names,
        np.tile(range(3), rows),
        np.repeat(range(rows), 3),
    )
    peer = MixedLogit()
    theirs, _ = best(
        lambda: peer.fit(*long, dict.fromkeys(random, "n"), n_draws=200, verbose=0), runs=2
    )
    assert abs(fitted.log_likelihood - peer.loglikelihood) < 0.001
    yield "`mixed-logit`, NASS, 200 draws", own, "xlogit", theirs, "2x"


def network():
    variables = reference("bayes_net_brazil200k")["variables"]
    table = real("brazil200k")[variables]

    def plain():
        learner = pyagrum.BNLearner(table)
        learner.setNumberOfThreads(1)
        return learner.useGreedyHillClimbing().useScoreBIC().useNoPrior().learnDAG()

    own, _ = best(lambda: fit(table, formula("severity", variables[1:]), "bayes-net", restarts=0))
    yield "`bayes-net`, one climb, 200,000 rows", own, "pyAgrum alone", best(plain)[0], "2x"


def commands():
    """Whole processes, from a file."""
    folder = scratch()
    real("brazil200k").to_csv(brazil := folder / "brazil.csv", index=False)
    large = ("--formula", formula("severity", reference("ordered_brazil200k")["covariates"]))
    small = ("--formula", formula("severity", reference("ordered_fra")["covariates"]))
    graph = ("--formula", formula("severity", reference("bayes_net_brazil200k")["variables"][1:]))
    counts = (real_file("brazil_segments"), "--formula", "ksi + other ~ log(prior_crashes) + urban")
    probit, model = ("--model", "ordered-probit"), folder / "model.json"
    random = ("--random", "1:single_vehicle", "--random", "3:night")
    jobs = {
        "`fit` ordered-probit, 5,591 rows": ("fit", real_file("fra"), *small, *probit),
        "`fit` ordered-probit, 200,000 rows": ("fit", brazil, *large, *probit, "--out", model),
        "`predict` on those": ("predict", brazil, "--model", model, "--out", folder / "p.csv"),
        "`fit` mixed-logit on those": ("fit", brazil, *large, "--model", "mixed-logit", *random),
        "`fit` bayes-net on those": ("fit", brazil, *graph, "--model", "bayes-net"),
        "`fit` inflated-poisson, 12,635 rows": ("fit", *counts, "--model", "inflated-poisson"),
        "`compare`, 5,591 rows, five folds": ("compare", real_file("fra"), *small, "--out", folder),
    }
    for name, arguments in jobs.items():
        yield name, crashcast("severity", *arguments)
