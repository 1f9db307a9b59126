#include "perdure/queue/detail/beanstalk/parser.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <utility>

#include "perdure/queue/detail/names.hpp"

namespace perdure::queue::detail::beanstalk {
namespace {

constexpr std::string_view badFormat = "BAD_FORMAT\r\n";

struct Syntax {
  /// What a line must begin with. Without a final space, anything may follow and be refused.
  std::string_view prefix;
  Verb verb;
  /// i: id, p: priority, s: seconds, r: time to run, n: size, t: tube, w: spaces and a tube before
  /// more arguments, k and o: a bound and a timeout, both read leniently.
  std::string_view arguments;
};

// A prefix comes after the longer ones that begin with it.
constexpr std::array<Syntax, verbCount - 1> grammar{{
    {"put ", Verb::Put, "psrn"},
    {"delete ", Verb::Delete, "i"},
    {"reserve-with-timeout ", Verb::ReserveWithTimeout, "o"},
    {"reserve-job ", Verb::ReserveJob, "i"},
    {"reserve", Verb::Reserve, ""},
    {"peek ", Verb::Peek, "i"},
    {"peek-ready", Verb::PeekReady, ""},
    {"peek-delayed", Verb::PeekDelayed, ""},
    {"peek-buried", Verb::PeekBuried, ""},
    {"release ", Verb::Release, "ips"},
    {"bury ", Verb::Bury, "ip"},
    {"kick ", Verb::Kick, "k"},
    {"kick-job ", Verb::KickJob, "i"},
    {"touch ", Verb::Touch, "i"},
    {"stats-job ", Verb::StatsJob, "i"},
    {"stats-tube ", Verb::StatsTube, "t"},
    {"stats", Verb::Stats, ""},
    {"use ", Verb::Use, "t"},
    {"watch ", Verb::Watch, "t"},
    {"ignore ", Verb::Ignore, "t"},
    {"list-tubes-watched", Verb::ListTubesWatched, ""},
    {"list-tube-used", Verb::ListTubeUsed, ""},
    {"list-tubes", Verb::ListTubes, ""},
    {"pause-tube", Verb::PauseTube, "ws"},
    {"quit", Verb::Quit, ""},
}};

void skipSpaces(std::string_view& rest) {
  rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
}

template <class Number>
bool readNumber(std::string_view& rest, Number& number) {
  skipSpaces(rest);
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
  rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
  return error == std::errc{};
}

/// As C's strtoul and a cast would: with a sign, wrapping around, and ignoring what follows.
std::errc readLeniently(std::string_view& rest, std::uint32_t& number) {
  skipSpaces(rest);
  const bool negative = rest.starts_with('-');
  if (negative || rest.starts_with('+')) rest.remove_prefix(1);
  std::uint64_t wide = 0;
  const auto error = std::from_chars(rest.data(), rest.data() + rest.size(), wide).ec;
  number = static_cast<std::uint32_t>(negative ? 0 - wide : wide);
  rest = {};
  return error;
}

bool readTube(std::string_view& rest, std::size_t size, std::string& tube) {
  tube = rest.substr(0, size);
  rest.remove_prefix(tube.size());
  return isQueueName(tube);
}

bool readArgument(char kind, std::string_view& rest, Command& command) {
  switch (kind) {
    case 'i':
      return readNumber(rest, command.id);
    case 'p':
      return readNumber(rest, command.priority);
    case 's':
      return readNumber(rest, command.seconds);
    case 'r':
      return readNumber(rest, command.timeToRun);
    case 'n':
      return readNumber(rest, command.count);
    case 'k':
      return readLeniently(rest, command.count) == std::errc{};
    case 'o':
      return readLeniently(rest, command.seconds) != std::errc::result_out_of_range;
    case 't':
      return readTube(rest, rest.size(), command.text);
    default:
      skipSpaces(rest);
      return readTube(rest, rest.find(' '), command.text);
  }
}

/// Whether the start of a line shows another protocol. A web page can make a browser send one to
/// this port, with commands further on: in the body of an HTTP request, or in the binary messages
/// of TLS and STUN. No beanstalk command begins with a capital or a control character.
bool isForeign(std::string_view line) {
  if (line.starts_with("Host:") || line.starts_with("host:")) return true;
  const auto first = static_cast<unsigned char>(line.front());
  if (first < ' ') return first != '\t' && first != '\r' && first != '\n';
  const std::size_t method = line.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-");
  if (method == 0 || method == std::string_view::npos || line[method] != ' ') return false;
  return line.substr(method).starts_with(" /") || line.find(" HTTP/") != std::string_view::npos;
}

Command parseLine(std::string_view line, std::size_t maxJobSize) {
  if (line.find('\0') != std::string_view::npos) return {.refusal = badFormat};
  const auto* syntax = std::find_if(grammar.begin(), grammar.end(),
                                    [&](const Syntax& s) { return line.starts_with(s.prefix); });
  if (syntax == grammar.end()) return {.refusal = "UNKNOWN_COMMAND\r\n"};
  line.remove_prefix(syntax->prefix.size());
  Command command{.verb = syntax->verb};
  for (const char kind : syntax->arguments) {
    if (!readArgument(kind, line, command)) return {.refusal = badFormat};
  }
  if (command.verb == Verb::Put && command.count > maxJobSize) {
    command.refusal = "JOB_TOO_BIG\r\n";
  } else if (!line.empty() && command.verb != Verb::Quit) {
    return {.verb = command.verb == Verb::Put ? Verb::Put : Verb::None, .refusal = badFormat};
  }
  return command;
}

}  // namespace

std::string_view spelling(Verb verb) {
  for (const auto& syntax : grammar) {
    if (syntax.verb == verb) return syntax.prefix.substr(0, syntax.prefix.find(' '));
  }
  return {};
}

std::optional<Command> Parser::next(std::string_view& input) {
  while (!input.empty()) {
    auto command = missing_ > 0 ? takeBody(input) : takeLine(input);
    if (command) return command;
  }
  return std::nullopt;
}

std::optional<Command> Parser::takeLine(std::string_view& input) {
  const auto piece = input.substr(0, std::min(input.find('\n'), input.size() - 1) + 1);
  input.remove_prefix(piece.size());
  const bool complete = piece.ends_with("\r\n") || (afterReturn_ && piece == "\n");
  afterReturn_ = piece.ends_with('\r');
  lineSize_ += piece.size();
  line_ += piece.substr(0, maxLineSize - line_.size());
  if (!complete) return std::nullopt;

  Command command{.refusal = badFormat};
  if (std::exchange(lineSize_, 0) <= maxLineSize) {
    command = parseLine(std::string_view(line_).substr(0, line_.size() - 2), maxJobSize_);
  }
  if (!command.refusal.empty() && isForeign(line_)) command = {.verb = Verb::Quit, .foreign = true};
  line_.clear();
  if (command.verb != Verb::Put || command.refusal == badFormat) return command;
  missing_ = std::uint64_t{command.count} + 2;
  put_ = std::move(command);
  return std::nullopt;
}

std::optional<Command> Parser::takeBody(std::string_view& input) {
  const auto piece = input.substr(0, missing_);
  input.remove_prefix(piece.size());
  missing_ -= piece.size();
  if (put_.refusal.empty()) put_.text += piece;
  if (missing_ > 0) return std::nullopt;
  if (put_.refusal.empty()) {
    if (!put_.text.ends_with("\r\n")) put_.refusal = "EXPECTED_CRLF\r\n";
    put_.text.resize(put_.count);
  }
  return std::exchange(put_, {});
}

}  // namespace perdure::queue::detail::beanstalk
