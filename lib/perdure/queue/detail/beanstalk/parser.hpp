#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace perdure::queue::detail::beanstalk {

enum class Verb : std::uint8_t {
  None,
  Put,
  Peek,
  PeekReady,
  PeekDelayed,
  PeekBuried,
  Reserve,
  ReserveWithTimeout,
  ReserveJob,
  Delete,
  Release,
  Use,
  Watch,
  Ignore,
  Bury,
  Kick,
  KickJob,
  Touch,
  Stats,
  StatsJob,
  StatsTube,
  ListTubes,
  ListTubeUsed,
  ListTubesWatched,
  PauseTube,
  Quit,
};
inline constexpr std::size_t verbCount = static_cast<std::size_t>(Verb::Quit) + 1;

/// As it is written on the wire.
std::string_view spelling(Verb verb);

struct Command {
  /// None if the line was refused before it counted as a use of its command.
  Verb verb = Verb::None;
  /// If not empty, the whole reply.
  std::string_view refusal{};
  std::uint64_t id = 0;
  std::uint32_t priority = 0;
  /// A delay, a pause or a timeout.
  std::uint32_t seconds = 0;
  std::uint32_t timeToRun = 0;
  /// The bound of a kick, or the size of a body.
  std::uint32_t count = 0;
  /// A tube's name or a job's body.
  std::string text{};
  /// A line of another protocol, such as HTTP. Its verb is Quit.
  bool foreign = false;

  bool operator==(const Command&) const = default;
};

/// Turns a client's bytes into commands, however they are split. It holds at most one line and one
/// body, and the body only as far as it has arrived.
class Parser {
 public:
  /// With its CR LF.
  static constexpr std::size_t maxLineSize = 224;

  explicit Parser(std::size_t maxJobSize) : maxJobSize_(maxJobSize) {}

  /// Takes bytes from the front of `input` until a command is complete or there are none left.
  std::optional<Command> next(std::string_view& input);
  /// The size of the body that it is in the middle of keeping, or 0.
  std::size_t openBodySize() const { return missing_ > 0 && put_.refusal.empty() ? put_.count : 0; }

 private:
  std::optional<Command> takeLine(std::string_view& input);
  std::optional<Command> takeBody(std::string_view& input);

  std::size_t maxJobSize_;
  std::string line_;
  std::uint64_t lineSize_ = 0;
  bool afterReturn_ = false;
  /// A put whose body and final CR LF have `missing_` bytes to go.
  Command put_;
  std::uint64_t missing_ = 0;
};

}  // namespace perdure::queue::detail::beanstalk
