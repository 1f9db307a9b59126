#include "cli/admin/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "perdure/core/detail/text.hpp"
#include "perdure/json/detail/forms.hpp"
#include "perdure/json/json.hpp"

namespace perdure::cli {
namespace {

constexpr std::size_t longestCell = 300;

std::string asciiOf(const Json& value) { return value.dump(-1, ' ', true); }

/// Of a string, or of the bytes of one that is not UTF-8.
std::string rawOf(const Json& text) {
  if (text.is_string()) return text.get<std::string>();
  return detail::fromHex(text.at("hex").get<std::string>()).value_or("");
}

std::string textOf(const Json& value) {
  if (value.is_string() || value.contains("hex")) return detail::printable(rawOf(value));
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_number_float()) return fmt::format("{:.1f}", value.get<double>());
  return asciiOf(value);
}

std::string wordOf(const Json& value) {
  std::string word;
  for (const char each : textOf(value)) {
    const bool isCapital = each >= 'A' && each <= 'Z';
    if (isCapital && !word.empty()) word += '-';
    word += isCapital ? static_cast<char>(each - 'A' + 'a') : each;
  }
  return word;
}

std::string relativeOf(const Json& value) {
  using namespace std::chrono_literals;
  const Result<Timestamp> time = fromJson<Timestamp>(value.dump());
  if (!time) return textOf(value);
  const auto now = std::chrono::floor<Timestamp::duration>(std::chrono::system_clock::now());
  const auto span = std::chrono::abs(*time - now);
  const std::string amount = span < 2min  ? fmt::format("{}s", span / 1s)
                             : span < 2h  ? fmt::format("{}m", span / 1min)
                             : span < 48h ? fmt::format("{}h", span / 1h)
                                          : fmt::format("{}d", span / 24h);
  return *time > now ? "in " + amount : amount + " ago";
}

std::string bytesOf(const Json& value) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  double amount = value.get<double>();
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, units[unit]);
}

/// As bash reads it. A name with a zero byte can be no argument, and must not turn into another.
std::string asArgument(const Json& name) {
  std::string text = textOf(name);
  const bool escapes = text.find('\\') != std::string::npos;
  if (!text.empty() && !escapes &&
      text.find_first_of(" !\"#$&'()*;<>?[]`{|}~") == std::string::npos) {
    return text;
  }
  const std::string_view quote = escapes ? "\\'" : "'\\''";
  for (std::size_t at = 0; (at = text.find('\'', at)) != std::string::npos; at += quote.size()) {
    text.replace(at, 1, quote);
  }
  return fmt::format("{}'{}'{}", escapes ? "$" : "", text,
                     rawOf(name).find('\0') != std::string::npos ? "(no argument)" : "");
}

std::string nameOf(const Json& item) {
  std::vector<std::string> words;
  bool looksLikeOption = false;
  for (const std::string_view part : {"peer", "kind", "id", "part"}) {
    const Json name = item.value(std::string(part), Json(""));
    const bool isKey = part == "part" && item.value("subject", "") == "Timer";
    if (!rawOf(name).empty() || isKey) words.push_back(asArgument(name));
    looksLikeOption = looksLikeOption || rawOf(name).starts_with('-');
  }
  if (item.contains("peer")) return fmt::to_string(fmt::join(words, "/"));
  if (looksLikeOption) words.emplace(words.begin(), "--");
  if (item.contains("subject")) words.insert(words.begin(), wordOf(item["subject"]));
  return fmt::to_string(fmt::join(words, " "));
}

std::string shownAs(const Json& value, Form form) {
  if (value.is_null()) return {};
  if (value.is_array()) {
    std::vector<std::string> parts;
    for (const Json& each : value) parts.push_back(shownAs(each, form));
    return fmt::to_string(fmt::join(parts, ", "));
  }
  switch (form) {
    case Form::Word:
      return wordOf(value);
    case Form::Relative:
      return relativeOf(value);
    case Form::Bytes:
      return bytesOf(value);
    case Form::Name:
      return nameOf(value);
    case Form::Value:
      return textOf(value.at("type")) + " " + asciiOf(value.at("value"));
    default:
      return textOf(value);
  }
}

bool beginsCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; }

std::size_t widthOf(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, beginsCharacter));
}

std::string shortened(std::string text) {
  if (text.size() <= longestCell) return text;
  std::size_t end = longestCell;
  while (!beginsCharacter(text[end])) --end;
  return text.replace(end, std::string::npos, "...");
}

void printAligned(const std::vector<std::vector<std::string>>& lines) {
  std::vector<std::size_t> widths(lines.at(0).size());
  for (const auto& line : lines) {
    for (std::size_t at = 0; at < line.size(); ++at) {
      widths[at] = std::max(widths[at], widthOf(line[at]));
    }
  }
  for (const auto& line : lines) {
    std::string text;
    for (std::size_t at = 0; at < line.size(); ++at) {
      text += line[at] + std::string(widths[at] - widthOf(line[at]) + 2, ' ');
    }
    fmt::print("{}\n", text.erase(text.find_last_not_of(' ') + 1));
  }
}

}  // namespace

std::string cellOf(const Json& row, const Column& column) {
  if (const std::size_t last = column.pointer.find("/-"); last != std::string_view::npos) {
    const Json& list = row.at(Json::json_pointer(std::string(column.pointer.substr(0, last))));
    if (list.empty()) return {};
    return cellOf(list.back(), {{}, column.pointer.substr(last + 2), column.form});
  }
  const Json::json_pointer pointer{std::string(column.pointer)};
  return row.contains(pointer) ? shownAs(row.at(pointer), column.form) : std::string();
}

void printTable(const Json& rows, std::span<const Column> columns) {
  if (rows.empty()) return;
  std::vector<std::vector<std::string>> lines(rows.size() + 1);
  for (const Column& column : columns) {
    std::vector<std::string> cells;
    for (const Json& row : rows) {
      std::string cell = cellOf(row, column);
      // A name is what the next command takes, and so stays whole.
      cells.push_back(column.form == Form::Name ? std::move(cell) : shortened(std::move(cell)));
    }
    if (std::ranges::all_of(cells, &std::string::empty)) continue;
    lines[0].emplace_back(column.heading);
    for (std::size_t row = 0; row < cells.size(); ++row) {
      lines[row + 1].push_back(std::move(cells[row]));
    }
  }
  printAligned(lines);
}

void printFields(const Json& row, std::span<const Column> columns) {
  std::size_t width = 0;
  for (const Column& column : columns) width = std::max(width, column.heading.size());
  for (const Column& column : columns) {
    const std::string cell = cellOf(row, column);
    if (!cell.empty()) fmt::print("{:{}}  {}\n", column.heading, width, cell);
  }
}

void printJson(const Json& value) { fmt::print("{}\n", asciiOf(value)); }

}  // namespace perdure::cli
