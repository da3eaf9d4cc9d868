"""The tables of docs/cluster.md."""

from benchmarks.publishing import listing, markdown, stored

_WAYS = {"one": "One episode after another", "threads": "Threads", "processes": "A process for each core"}


def tables() -> dict[str, str]:
    rows = (
        (files, *(f"{row[key]:,.0f}" for key in ("data_mb", "peak_anonymous_mb", "cpu_seconds")))
        for files, row in stored("streaming").items()
    )
    spread, columns = stored("spreading"), {f"`{name}`": f"{{{name}:.0f}} s" for name in ("collect", "track")}
    corner = "{moves} pushes of a rope, on {cores} cores".format_map(spread)
    return {
        "spreading": listing(corner, spread["seconds"], columns, _WAYS),
        "streaming": markdown(("Files", "Data, MB", "Peak memory without mapped files, MB", "CPU, s"), rows),
    }
