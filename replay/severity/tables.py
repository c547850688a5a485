"""Results as lines and tables of text, which the terminal and the reports both show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from replay.display import figure, percent, printable, say, table

type Figures = Mapping[str, Any]


class Block(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: list[Sequence[str]]


def show(lines: Iterable[str], blocks: Iterable[Block]) -> None:
    for line in lines:
        say(line)
    for title, headings, rows in blocks:
        shown = table(*map(printable, headings))
        shown.columns[0].justify = "left"
        for column in shown.columns:
            column.overflow = "fold"
        for row in rows:
            shown.add_row(*map(printable, row))
        say(f"\n{title}")
        say(shown)


def fit_lines(fit: Figures) -> list[str]:
    levels = zip(fit.get("levels", ()), fit.get("counts", ()), strict=True)
    counts = ", ".join(f"{level} ({count:,})" for level, count in levels)
    return [
        f"{fit['model']}: {fit['formula']}",
        f"{fit['rows']:,} rows." + f" Levels, in order: {counts}." * bool(counts),
        f"Log-likelihood {fit['log_likelihood']:.4f} with {fit['parameters']:,} parameters. "
        f"AIC {fit['aic']:.2f}, AICc {figure(fit['aicc'])}, BIC {fit['bic']:.2f}.",
        *_left_out(fit),
        *fit["notes"],
    ]


def fit_blocks(fit: Figures) -> Iterator[Block]:
    if "arcs" in fit:
        title = f"Arcs, with a score of {fit['score']:.2f} by {fit['metric'].upper()}"
        yield Block(title, ("from", "to"), fit["arcs"])
        yield explanation(fit["explanation"])
        yield _by_level("Chance of each level, given one thing", fit, fit["given"], ".4f")
        return
    rows: list[Sequence[str]] = []
    for name, value in fit["coefficients"].items():
        error = fit["standard_errors"][name]
        z = f"{value / error:.2f}" if error else "-"
        rows.append((name, f"{value:.5g}", figure(error, ".4g"), z, _p(fit["p_values"][name])))
    source = f", with errors from {fit['bootstrap']} resamples" if fit.get("bootstrap") else ""
    yield Block(f"Coefficients{source}", ("", "estimate", "std. error", "z", "p"), rows)
    if tests := fit.get("parallel_tests"):
        rows = [(term, *_chi_square(test)) for term, test in tests.items()]
        yield Block("Wald tests of proportional odds", ("", "chi-square", "df", "p"), rows)
    if effects := fit.get("marginal_effects"):
        yield _by_level("Average marginal effects on each level's chance", fit, effects, ".3g")


def explanation(found: Figures) -> Block:
    title = f"Most probable explanation, with a chance of {found['chance']:.3g}"
    return Block(title, ("variable", "state"), list(found["states"].items()))


def beliefs(found: Mapping[str, Mapping[str, float]]) -> Block:
    rows: list[Sequence[str]] = [
        (name, state, f"{chance:.4f}")
        for name, states in found.items()
        if max(states.values()) < 1
        for state, chance in states.items()
    ]
    return Block("Given the evidence", ("variable", "state", "chance"), rows)


def comparison_lines(summary: Figures) -> list[str]:
    models = summary["models"]
    best = max(models, key=lambda name: models[name]["held_out_log_likelihood"])
    gain, plain = models[best]["gain"], "the plain " + ("shares" if summary["levels"] else "means")
    if gain["value"] <= 0:
        verdict = f"No model predicts the held-out rows better than {plain}."
    else:
        sure = gain["error"] is not None and gain["value"] > 2 * gain["error"]
        verdict = f"{best} predicts the held-out rows best, " + (
            f"and clearly better than {plain}." if sure else f"but not clearly better than {plain}."
        )
        if rivals := [name for name, each in models.items() if name != best and each["near_best"]]:
            verdict += f" Within two standard errors of it: {', '.join(rivals)}."
    if failed := len(summary["failures"]):
        verdict += f" That leaves out {failed} that could not be fitted."
    return [
        verdict,
        f"{summary['formula']}, fitted to {summary['rows_fitted']:,} rows. "
        f"Held out: {summary['split']}, {summary['rows_held_out']:,} rows in all.",
        *_left_out(summary),
        *(f"{name} failed: {why}" for name, why in summary["failures"].items()),
        *summary["notes"],
        *(
            f"{name}: {note}"
            for name, each in models.items()
            for note in each["notes"]
            if note not in summary["notes"]
        ),
    ]


def comparison_blocks(summary: Figures) -> Iterator[Block]:
    models = summary["models"]
    networks = any("arcs" in each for each in models.values())
    yield Block(
        "Fit" + ". A network's log-likelihood is of the severity given the rest" * networks,
        ("model", "parameters", "log-likelihood", "AIC", "AICc", "BIC"),
        [
            (
                name,
                f"{each['parameters']:,}",
                *(figure(each[key]) for key in ("log_likelihood", "aic", "aicc", "bic")),
            )
            for name, each in models.items()
        ],
    )
    yield Block(
        "Held-out rows. The gain is in log-likelihood for each row, over the constants",
        ("model", "log-likelihood", "gain", "std. error", "MAPE", "accuracy"),
        [
            (
                name,
                figure(each["held_out_log_likelihood"]),
                *(figure(each["gain"][key], ".4f") for key in ("value", "error")),
                *(percent(each.get(key)) for key in ("mape", "accuracy")),
            )
            for name, each in models.items()
        ],
    )
    rules = {"likelier": "its chance is over a half", "balanced": "its chance is over the share"}
    for rule, words in rules.items():
        if rows := [
            (name, *map(percent, each[rule].values()), figure(each["roc_area"], ".3f"))
            for name, each in models.items()
            if rule in each
        ]:
            title = f"Telling {' or '.join(summary['severe'])} from the rest, where {words}"
            yield Block(title, ("model", "sensitivity", "specificity", "HMSS", "ROC area"), [*rows])
    yield Block(
        "Likelihood-ratio tests",
        ("larger", "smaller", "chi-square", "df", "p"),
        [(t["larger"], t["smaller"], *_chi_square(t)) for t in summary["likelihood_ratios"]],
    )


def comparison_details(summary: Figures) -> Iterator[Block]:
    if not (levels := summary["levels"]):
        return
    yield Block(
        "Two-proportion tests of accuracy",
        ("one", "other", "z", "p"),
        [(t["one"], t["other"], figure(t["z"]), _p(t["p"])) for t in summary["two_proportions"]],
    )
    for name, each in summary["models"].items():
        counts = zip(levels, each["success_table"], strict=True)
        yield Block(
            f"Prediction success: {name}" + f", with {each.get('arcs')} arcs" * ("arcs" in each),
            ("actual", *(f"predicted {level}" for level in levels)),
            [(level, *(f"{count:,}" for count in row)) for level, row in counts],
        )


def styles_lines(summary: Figures) -> list[str]:
    weak = " Under 0.25, the styles are hardly apart." * (summary["silhouette"] < 0.25)
    return [
        f"{summary['trips']:,} trips. Too short to use: {summary['trips_too_short']:,}.",
        f"Mean silhouette {summary['silhouette']:.2f}.{weak}",
        *_left_out(summary),
    ]


def styles_block(summary: Figures) -> Block:
    styles = summary["styles"]
    rows: list[Sequence[str]] = [
        (key, *(format(e[key], ".3f" * isinstance(e[key], float)) for e in styles.values()))
        for key in styles["A"]
    ]
    return Block("Each style, with the means of its trips", ("", *styles), rows)


def _by_level(title: str, fit: Figures, values: Figures, spec: str) -> Block:
    rows = ((name, *(format(value, spec) for value in own)) for name, own in values.items())
    return Block(title, ("", *fit["levels"]), [*rows])


def _left_out(summary: Figures) -> list[str]:
    count = summary["rows_left_out"]
    return [f"Rows left out for a blank cell: {count:,}."] * bool(count)


def _chi_square(test: Figures) -> tuple[str, ...]:
    return figure(test["chi_square"]), str(test["df"]), _p(test["p"])


def _p(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 0.0001 else figure(value, ".4f")
