#include "perdure/testkit/detail/sim_trace.hpp"

#include <fmt/format.h>
#include <xxhash.h>

namespace perdure::detail {

void SimTrace::note(Duration time, std::string_view who, std::string text) {
  mix(XXH3_64bits_withSeed(text.data(), text.size(), time.count()));
  if (!notes_.empty() && notes_.back().who == who && notes_.back().text == text) {
    ++notes_.back().times;
    return;
  }
  notes_.push_back({time, who, std::move(text)});
  while (notes_.size() > kept_) notes_.pop_front();
}

std::string SimTrace::describe() const {
  std::string lines;
  for (const Note& note : notes_) {
    lines += fmt::format("{:>14}  {}: {}{}\n", inSeconds(note.time), note.who, note.text,
                         timesOver(note.times));
  }
  return lines;
}

std::string timesOver(std::size_t count) {
  return count == 1 ? "" : fmt::format(" ({} times)", count);
}

std::string inSeconds(Duration time) {
  return fmt::format("{:.6f} s", std::chrono::duration<double>(time).count());
}

}  // namespace perdure::detail
