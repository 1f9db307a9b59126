#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "perdure/core/time.hpp"

namespace perdure::detail {

/// A hash of everything that a simulation did, and the last things in words.
class SimTrace {
 public:
  /// Counts towards the hash only.
  void mix(std::uint64_t value) { hash_ = ((hash_ ^ (hash_ >> 29)) + value) * 0x9e3779b97f4a7c15; }
  /// `who` outlives the trace.
  void note(Duration time, std::string_view who, std::string text);

  std::uint64_t hash() const { return hash_; }
  void keep(std::size_t notes) { kept_ = notes; }
  /// A line for each note that is kept, oldest first.
  std::string describe() const;

 private:
  struct Note {
    Duration time;
    std::string_view who;
    std::string text;
    std::size_t times = 1;
  };

  std::uint64_t hash_ = 1;
  std::size_t kept_ = 60;
  std::deque<Note> notes_;
};

/// " (3 times)", or nothing for one.
std::string timesOver(std::size_t count);
/// "12.000345 s".
std::string inSeconds(Duration time);

}  // namespace perdure::detail
