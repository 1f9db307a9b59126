#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <utility>
#include <vector>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/schedule/detail/cron.hpp"

namespace perdure::detail {
namespace {

constexpr std::size_t longestExpression = 1000;

struct CronField {
  std::string_view name;
  unsigned first;
  unsigned last;
  /// Of the values from `first` on.
  std::span<const std::string_view> names{};

  unsigned count() const { return last - first + 1; }
};

constexpr std::array<std::string_view, 12> monthNames{
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> dayNames{"sunday",   "monday", "tuesday", "wednesday",
                                                   "thursday", "friday", "saturday"};
constexpr CronField secondField{"second", 0, 59};
constexpr CronField minuteField{"minute", 0, 59};
constexpr CronField hourField{"hour", 0, 23};
constexpr CronField dayField{"day of the month", 1, 31};
constexpr CronField monthField{"month", 1, 12, monthNames};
/// Sunday is both 0 and 7.
constexpr CronField weekdayField{"day of the week", 0, 7, dayNames};

tl::unexpected<Error> malformed(std::string why) {
  return fail(ErrorCode::Invalid, std::move(why));
}

std::vector<std::string_view> splitAt(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end != std::string_view::npos) text.remove_prefix(end + 1);
  }
  return parts;
}

std::string lowerCased(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

/// The fields, without what editors, web pages and configuration files put around and between them.
std::vector<std::string> wordsOf(std::string text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> spellings{{
      {"\t", " "},
      {"\r", " "},
      {"\n", " "},
      {"\"", " "},
      {"'", " "},
      {"\xEF\xBB\xBF", " "},  // a byte order mark
      {"\xC2\xA0", " "},      // a no-break space
      {"\xE2\x80\x93", "-"},  // an en dash
      {", ", ","},
      {" ,", ","},
  }};
  for (const auto& [from, to] : spellings) {
    for (std::size_t at = 0; (at = text.find(from)) != std::string::npos;) {
      text.replace(at, from.size(), to);
    }
  }
  std::vector<std::string> words;
  for (const std::string_view word : splitAt(text, ' ')) {
    if (word.starts_with('#')) break;
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

std::optional<unsigned> numberIn(std::string_view text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

Result<unsigned> valueIn(const CronField& field, std::string_view text) {
  if (const auto number = numberIn(text);
      number && *number >= field.first && *number <= field.last) {
    return *number;
  }
  for (unsigned index = 0; index < field.names.size() && text.size() >= 3; ++index) {
    if (field.names[index].starts_with(text)) return field.first + index;
  }
  return malformed(fmt::format(
      "the {} is {} to {}{}, not \"{}\"", field.name, field.first, field.last,
      field.names.empty() ? "" : fmt::format(" or a name such as {}", field.names[1].substr(0, 3)),
      text));
}

Result<unsigned> stepIn(const CronField& field, std::string_view text) {
  const std::optional<unsigned> step = numberIn(text);
  if (step && *step >= 1 && *step <= field.count()) return *step;
  return malformed(
      fmt::format("a step of the {} is 1 to {}, not \"{}\"; for a longer one use Timing::every",
                  field.name, field.count(), text));
}

/// `*`, `a` or `a-b`, each with an optional `/step`. A range may run over the end, as 22-2 does.
Result<void> addRange(const CronField& field, std::string_view item, Cron::Values& values) {
  const std::size_t slash = item.find('/');
  const bool stepped = slash != std::string_view::npos;
  PERDURE_GET(const unsigned step, stepped ? stepIn(field, item.substr(slash + 1)) : 1U);
  const std::string_view range = item.substr(0, slash);
  unsigned from = field.first;
  unsigned to = field.last;
  if (range != "*") {
    const std::size_t dash = range.find('-');
    PERDURE_GET(from, valueIn(field, range.substr(0, dash)));
    if (dash != std::string_view::npos) {
      PERDURE_GET(to, valueIn(field, range.substr(dash + 1)));
    } else if (!stepped) {
      to = from;
    }
  }
  const unsigned cycle = &field == &weekdayField ? 7 : field.count();
  if (to < from) to += cycle;
  for (unsigned value = from; value <= to; value += step) {
    values.set(field.first + (value - field.first) % cycle);
  }
  return {};
}

/// `fri#2` is the month's second Friday, and `friL` its last.
Result<void> addWeekdays(std::string_view item, Cron::Values& values) {
  const std::size_t hash = item.find('#');
  const bool last = item.size() > 1 && item.ends_with('l');
  if (hash == std::string_view::npos && !last) return addRange(weekdayField, item, values);
  unsigned week = 6;
  if (!last) {
    PERDURE_GET(week, valueIn({"week after #", 1, 5}, item.substr(hash + 1)));
  }
  PERDURE_GET(const unsigned day,
              valueIn(weekdayField, item.substr(0, last ? item.size() - 1 : hash)));
  values.set(7 * week + day % 7);
  return {};
}

Result<Cron::Values> valuesIn(const CronField& field, std::string_view word) {
  const bool ofDays = &field == &dayField || &field == &weekdayField;
  const std::string lower = ofDays && word == "?" ? "*" : lowerCased(word);
  Cron::Values values;
  for (const std::string_view item : splitAt(lower, ',')) {
    if (&field == &dayField && item == "l") {
      values.set(0);
    } else {
      PERDURE_DO(&field == &weekdayField ? addWeekdays(item, values)
                                         : addRange(field, item, values));
    }
  }
  return values;
}

Result<std::vector<std::string>> expandShorthand(std::span<const std::string> words) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> shorthands{{
      {"@yearly", "0 0 1 1 *"},
      {"@annually", "0 0 1 1 *"},
      {"@monthly", "0 0 1 * *"},
      {"@weekly", "0 0 * * 0"},
      {"@daily", "0 0 * * *"},
      {"@midnight", "0 0 * * *"},
      {"@hourly", "0 * * * *"},
  }};
  for (const auto& [name, meaning] : shorthands) {
    if (words.size() == 1 && lowerCased(words[0]) == name) return wordsOf(std::string(meaning));
  }
  return malformed(
      "a shorthand stands alone, and is @hourly, @daily, @weekly, @monthly or @yearly; for an "
      "interval use Timing::every");
}

/// Quartz and AWS also have six fields, but count the days of the week from 1 for Sunday, and AWS
/// ends with a year. Both are known by their `?`.
Result<void> refuseOtherDialects(std::span<const std::string> words) {
  if (words[2] == "?" || words[4] == "?") {
    return malformed(
        "six fields begin with the second, and there is no year: leave that out, and "
        "write days of the week as names");
  }
  const auto numbered = [](std::string_view item) {
    return item.substr(0, item.find_first_of("/#")).find_first_of("0123456789") !=
           std::string_view::npos;
  };
  if (words[3] == "?" && std::ranges::any_of(splitAt(words[5], ','), numbered)) {
    return malformed("1 is Sunday in Quartz and Monday in cron: write days of the week as names");
  }
  return {};
}

Result<Cron> parseWords(std::vector<std::string> words) {
  Cron cron;
  if (!words.empty() && (words[0].starts_with("CRON_TZ=") || words[0].starts_with("TZ="))) {
    cron.zone = words[0].substr(words[0].find('=') + 1);
    if (cron.zone.empty()) return malformed("the zone's name follows its = with no space or quote");
    words.erase(words.begin());
  }
  if (!words.empty() && words[0].starts_with('@')) {
    PERDURE_GET(words, expandShorthand(words));
  }
  if (words.size() == 5) {
    words.insert(words.begin(), "0");
  } else if (words.size() == 6) {
    PERDURE_DO(refuseOtherDialects(words));
  } else {
    return malformed(fmt::format(
        "it needs five fields (minute, hour, day of the month, month, day of the week), or six "
        "with the second first, and has {}",
        words.size()));
  }
  PERDURE_GET(cron.seconds, valuesIn(secondField, words[0]));
  PERDURE_GET(cron.minutes, valuesIn(minuteField, words[1]));
  PERDURE_GET(cron.hours, valuesIn(hourField, words[2]));
  PERDURE_GET(cron.days, valuesIn(dayField, words[3]));
  PERDURE_GET(cron.months, valuesIn(monthField, words[4]));
  PERDURE_GET(cron.weekdays, valuesIn(weekdayField, words[5]));
  const auto restricts = [](std::string_view word) { return word[0] != '*' && word[0] != '?'; };
  cron.eitherDay = restricts(words[3]) && restricts(words[5]);
  if (!cron.after({})) return malformed("no date matches it");
  return cron;
}

}  // namespace

Result<Cron> Cron::parse(std::string_view expression) {
  if (expression.size() > longestExpression) {
    return malformed(fmt::format("a cron expression has up to {} bytes, not {}", longestExpression,
                                 expression.size()));
  }
  Result<Cron> cron = parseWords(wordsOf(std::string(expression)));
  if (cron) return cron;
  return malformed(fmt::format("the cron expression \"{}\": {}", expression, cron.error().message));
}

}  // namespace perdure::detail
