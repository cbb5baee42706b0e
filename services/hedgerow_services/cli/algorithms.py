"""The command that lists the algorithms."""

from hedgerow import catalogue
from hedgerow_services.cli.display import conclude, table
from hedgerow_services.cli.shared_options import AsJson


def algorithms(algorithm: str | None = None, /, *, as_json: AsJson = False) -> None:
    """List the algorithms, or the parameters of one with their defaults."""
    if algorithm is None:
        summaries = {name: entry.summary for name, entry in catalogue.ALGORITHMS.items()}
        conclude(as_json, summaries, *table(["algorithm", "what it is"], summaries.items()))
        return
    if algorithm == catalogue.AUTO:
        options = "it has no parameters, but takes --time-budget, --max-latency-us and --max-size"
        conclude(as_json, {}, f"{catalogue.ALGORITHMS[algorithm].summary}; {options}")
        return
    defaults = {"classification": catalogue.build(algorithm, "classification").get_params(deep=False)}
    if catalogue.ALGORITHMS[algorithm].regressor:
        defaults["regression"] = catalogue.build(algorithm, "regression").get_params(deep=False)
    names = sorted({name for parameters in defaults.values() for name in parameters})
    rows = [[name, *(repr(each[name]) if name in each else "" for each in defaults.values())] for name in names]
    conclude(as_json, defaults, *table(["parameter", *defaults], rows))
