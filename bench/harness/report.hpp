// Outcomes as a table, as JSON and as a chart.
#pragma once

#include <span>
#include <string>

#include "harness/bench.hpp"

namespace perdure::bench {

std::string tableHeading();
std::string tableRows(const Outcome& outcome);

/// `baseline` and `ratio` are null if there is no baseline or its peer is missing.
std::string jsonLine(const Outcome& outcome);

/// An SVG with a bar for each ratio, on a logarithmic axis.
std::string chart(std::span<const Outcome> outcomes);

}  // namespace perdure::bench
