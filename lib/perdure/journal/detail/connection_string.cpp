#include "perdure/journal/detail/connection_string.hpp"

#include <algorithm>
#include <array>
#include <string>

namespace perdure::detail {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;
constexpr std::string_view keywordLetters = "abcdefghijklmnopqrstuvwxyz_";
constexpr std::string_view blanks = " \t\r\n";

/// Those with which libpq and other drivers say where to connect, and as whom. A build without
/// libpq has to know them too.
constexpr auto connectionKeywords = std::to_array<std::string_view>(
    {"host", "hostaddr", "port", "dbname", "user", "passfile", "service", "options", "sslmode",
     "application_name", "connect_timeout", "target_session_attrs", "schema", "server", "database",
     "username", "pwd"});

std::string inLowerCase(std::string_view text) {
  std::string lower(text);
  for (char& each : lower) {
    if (each >= 'A' && each <= 'Z') each = static_cast<char>(each - 'A' + 'a');
  }
  return lower;
}

std::string_view withoutLeading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// Whether `matches` holds for the word before some equals sign, given also the text before that.
template <class F>
bool hasSetting(std::string_view text, F matches) {
  for (std::size_t at = text.find('='); at != nowhere; at = text.find('=', at + 1)) {
    const std::string_view left = text.substr(0, text.substr(0, at).find_last_not_of(blanks) + 1);
    const std::size_t start = left.find_last_not_of(keywordLetters) + 1;
    if (matches(left.substr(start), left.substr(0, start))) return true;
  }
  return false;
}

/// A keyword after a slash is left alone, since directories such as data/host=a are common.
bool hasConnectionKeyword(std::string_view text) {
  return hasSetting(text, [](std::string_view word, std::string_view before) {
    return !before.ends_with('/') && !before.ends_with('-') && !before.ends_with('.') &&
           std::ranges::find(connectionKeywords, word) != connectionKeywords.end();
  });
}

/// Such as postgresql:bank, postgres//db, pg:/db and db:5432/bank.
bool beginsLikeUri(std::string_view text) {
  const std::string_view rest = withoutLeading(text, keywordLetters);
  if ((text.starts_with("postgres") || text.starts_with("jdbc")) &&
      (rest.starts_with(':') || rest.starts_with(';') || rest.starts_with("//"))) {
    return true;
  }
  const std::string_view first = text.substr(0, text.find('/'));
  return first.ends_with(":5432") || (first.ends_with(':') && first.size() < text.size());
}

bool hasCredentials(std::string_view text) { return text.find('@', text.find(':')) != nowhere; }

}  // namespace

bool isPostgresAddress(std::string_view address) {
  return address.starts_with("postgresql://") || address.starts_with("postgres://");
}

bool holdsPasswordSetting(std::string_view text) {
  return hasSetting(inLowerCase(text), [](std::string_view word, std::string_view) {
    return word.ends_with("password");
  });
}

bool resemblesConnectionString(std::string_view text) {
  if (text.find("://") != nowhere || holdsPasswordSetting(text)) return true;
  const bool absolute = text.starts_with('/') && !text.starts_with("//");
  if (absolute || text.starts_with("./") || text.starts_with("../")) return false;
  const std::string lower = inLowerCase(withoutLeading(text, " \t\r\n'\""));
  return hasConnectionKeyword(lower) || beginsLikeUri(lower) || hasCredentials(lower);
}

Result<void> checkDirectoryAddress(std::string_view address) {
  if (!resemblesConnectionString(address)) return {};
  return fail(
      ErrorCode::Invalid,
      "the address of the journal looks like a connection string, but is not of the form "
      "postgresql://USER:PASSWORD@HOST:PORT/DATABASE; if it is a directory, start it with ./");
}

}  // namespace perdure::detail
