"""docs/simulated-cameras.md: the simulated depth sensors beside real ones."""

from benchmarks.publishing import listing, markdown, stored

_GROUP_LABELS = {"narrow": "0, 2, 3", "wide": "4, 5, 7, 8"}
_SOURCE_LABELS = {
    "real": "**Real**",
    "d455": "`d455`",
    "d435": "`d435`",
    "d415": "`d415`",
    "ideal": "`ideal`",
}
_TABLE_COLUMNS = {
    "RMS": "{rms_mm:.2f}",
    "99th percentile": "{p99_mm:.2f}",
    "Correlation length: row, column": "{row_correlation_mm:.0f}, {column_correlation_mm:.0f}",
    "RMS after blur": "{blurred_rms_mm:.2f}",
    "Holes": "{hole_percent:.2f}%",
    "Ramp length: low, high step": "{low_edge_ramp_mm:.1f}, {high_edge_ramp_mm:.1f}",
}
_ROPE_COLUMNS = {
    "Height, 95th percentile": "{top_height_mm:.1f}",
    "Height, median": "{median_height_mm:.1f}",
    "Distance from the axis, 90th percentile": "{axis_distance_p90_mm:.1f}",
    "99th percentile": "{axis_distance_p99_mm:.1f}",
}


def tables() -> dict[str, str]:
    result = stored("sensor_noise")
    noise_rows = (
        [
            _GROUP_LABELS[group],
            _SOURCE_LABELS[source],
            *(cell.format_map(record) for cell in _TABLE_COLUMNS.values()),
            f"{record['fixed_fraction']:.2f}" if "fixed_fraction" in record else "",
        ]
        for group, records in result["tables"].items()
        for source, record in records.items()
    )
    cable_columns = {distance: f"{{{distance}:z.1f}}" for distance in result["cable"]["real"]}
    cable_labels = {"real": "**Real**", "simulated": "Simulated", "ideal": "`ideal`"}
    return {
        "sensor_noise": markdown(["Scenes", "Sensor", *_TABLE_COLUMNS, "Fixed fraction"], noise_rows),
        "sensor_rope": listing("Sensor", result["rope"], _ROPE_COLUMNS, _SOURCE_LABELS),
        "sensor_cable": listing("Distance from the axis", result["cable"], cable_columns, cable_labels),
    }
