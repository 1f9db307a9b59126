#include "harness/report.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace perdure::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view rowFormat = "{:<26} {:<20} {:>9} {:<13} {:>6} {:>8} {:>8} {:>8} {:>6}";

std::string figure(double value) {
  if (value >= 1e6) return fmt::format("{:.2f}M", value / 1e6);
  if (value >= 1e4) return fmt::format("{:.1f}k", value / 1e3);
  return fmt::format("{:.{}f}", value, value >= 100 ? 0 : 2);
}

std::string duration(double micros) {
  return micros >= 1000 ? fmt::format("{:.1f} ms", micros / 1000)
                        : fmt::format("{:.0f} us", micros);
}

std::string rowsOf(const Outcome& outcome, const Score& score) {
  const bool ours = &score == &outcome.ours;
  if (!score.median) {
    return fmt::format("{:<26} {:<20} not measured: install {} and build again\n",
                       ours ? outcome.name : "", score.name, score.package);
  }
  const Sample& median = *score.median;
  const auto [lowest, highest] = std::ranges::minmax(score.runs);
  const bool spread = score.runs.size() > 1 && median.value > 0;
  const auto latency = [&](double Percentiles::* member) {
    return median.latency ? duration((*median.latency).*member) : "";
  };
  const auto ratio = ours ? std::nullopt : outcome.ratioTo(score);
  std::string rows = fmt::format(
      rowFormat, ours ? outcome.name : "", score.name, figure(median.value), outcome.unit,
      spread ? fmt::format("{:.0f}%", 100 * (highest - lowest) / median.value) : "",
      latency(&Percentiles::p50), latency(&Percentiles::p99), latency(&Percentiles::p999),
      ratio ? fmt::format("{:.2f}", *ratio) : "");
  rows.erase(rows.find_last_not_of(' ') + 1).push_back('\n');
  for (const auto& [name, value] : median.details) {
    rows += fmt::format("{:<47} {:>9} {}\n", "", figure(value), name);
  }
  return rows;
}

Json jsonOf(const Score& score) {
  Json json{{"name", score.name}};
  if (!score.median) {
    json["missing"] = score.package;
    return json;
  }
  json["median"] = score.median->value;
  json["runs"] = score.runs;
  if (const auto& latency = score.median->latency) {
    json["microseconds"] = {{"p50", latency->p50}, {"p99", latency->p99}, {"p99.9", latency->p999}};
  }
  for (const auto& [name, value] : score.median->details) json["details"][name] = value;
  return json;
}

std::string xmlText(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : std::string(1, c);
  }
  return escaped;
}

}  // namespace

std::string tableHeading() {
  return fmt::format(rowFormat, "benchmark", "", "median", "", "spread", "p50", "p99", "p99.9",
                     "ratio") +
         "\n";
}

std::string tableRows(const Outcome& outcome) {
  std::string rows = rowsOf(outcome, outcome.ours);
  for (const Score& baseline : outcome.baselines) rows += rowsOf(outcome, baseline);
  return rows;
}

std::string jsonLine(const Outcome& outcome) {
  Json json{{"name", outcome.name}, {"ours", nullptr},      {"baseline", nullptr},
            {"ratio", nullptr},     {"unit", outcome.unit}, {"contenders", Json::array()}};
  if (const auto& ours = outcome.ours.median) json["ours"] = ours->value;
  if (!outcome.baselines.empty()) {
    if (const auto& first = outcome.baselines.front().median) json["baseline"] = first->value;
  }
  if (const auto ratio = outcome.ratio()) json["ratio"] = *ratio;
  json["contenders"].push_back(jsonOf(outcome.ours));
  for (const Score& baseline : outcome.baselines) json["contenders"].push_back(jsonOf(baseline));
  return json.dump() + "\n";
}

std::string chart(std::span<const Outcome> outcomes) {
  constexpr int rowHeight = 24;
  constexpr int top = 48;
  constexpr double even = 490;
  constexpr double perDoubling = 52;
  const auto xOf = [](double ratio) {
    return even + perDoubling * std::clamp(std::log2(ratio), -2.5, 4.5);
  };

  std::string bars;
  int y = top;
  for (const Outcome& outcome : outcomes) {
    const auto ratio = outcome.ratio();
    if (!ratio) continue;
    const double end = xOf(*ratio);
    bars += fmt::format(R"(<text x="12" y="{0}">{1} <tspan fill="#667">against {2}</tspan></text>)"
                        R"(<rect x="{3:.1f}" y="{4}" width="{5:.1f}" height="16" fill="{6}"/>)"
                        R"(<text x="{7:.1f}" y="{0}">{8:.2f}</text>)"
                        "\n",
                        y + 16, xmlText(outcome.name), xmlText(outcome.baselines.front().name),
                        std::min(even, end), y + 4, std::abs(end - even),
                        *ratio >= 1 ? "#2a7ab0" : "#d9822b", std::max(even, end) + 6, *ratio);
    y += rowHeight;
  }

  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{}" )"
      R"(font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>)"
      R"(<text x="12" y="20" font-weight="bold">Perdure against each baseline )"
      R"((above 1, Perdure does better)</text>)"
      "\n",
      y + 12);
  for (const double tick : {0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0}) {
    svg += fmt::format(R"(<path d="M{0} {1}V{2}" stroke="{3}"/>)"
                       R"(<text x="{0}" y="{4}" text-anchor="middle" fill="#667">{5:g}</text>)"
                       "\n",
                       xOf(tick), top, y, tick == 1 ? "#334" : "#dde", top - 6, tick);
  }
  return svg + bars + "</svg>\n";
}

}  // namespace perdure::bench
