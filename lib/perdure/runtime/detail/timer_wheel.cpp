#include "perdure/runtime/detail/timer_wheel.hpp"

#include <algorithm>
#include <bit>

namespace perdure::detail {
namespace {

using Ticks = std::chrono::microseconds;

// Keeps every deadline within a Duration.
constexpr Duration longestDelay = std::chrono::years(100);

}  // namespace

void TimerWheel::start(Timer& timer, Duration delay) {
  timer.ticks_ =
      std::chrono::ceil<Ticks>(std::clamp(delay, Duration::zero(), longestDelay)).count();
  unseen_.pushBack(timer);
}

void TimerWheel::place(Timer& timer) {
  const unsigned level = (std::bit_width((timer.ticks_ ^ position_) | 1U) - 1) / slotBits;
  const unsigned slot = (timer.ticks_ >> (level * slotBits)) % slots;
  wheel_[level][slot].pushBack(timer);
  occupied_[level] |= std::uint64_t{1} << slot;
}

std::optional<TimerWheel::Slot> TimerWheel::earliest() {
  for (unsigned level = 0; level < levels; ++level) {
    for (std::uint64_t& bits = occupied_[level]; bits != 0; bits &= bits - 1) {
      const unsigned slot = std::countr_zero(bits);
      if (wheel_[level][slot].empty()) continue;
      const unsigned shift = level * slotBits;
      const std::uint64_t turn = position_ >> (shift + slotBits) << (shift + slotBits);
      return Slot{&wheel_[level][slot], turn | std::uint64_t{slot} << shift};
    }
  }
  return std::nullopt;
}

void TimerWheel::advance(Duration now, std::size_t enough) {
  const std::uint64_t origin = std::chrono::ceil<Ticks>(now).count();
  while (Timer* timer = unseen_.front()) {
    timer->ticks_ += origin;
    place(*timer);
  }
  const std::uint64_t reached = std::chrono::floor<Ticks>(now).count();
  std::size_t fired = 0;
  for (auto slot = earliest(); slot && slot->begins <= reached; slot = earliest()) {
    behind_ = fired >= enough && Ticks(reached - slot->begins) < longestPostponement;
    if (behind_) return;
    position_ = slot->begins;
    while (Timer* timer = slot->timers->popFront()) {
      if (timer->ticks_ <= position_) {
        ++fired;
        timer->expired();
      } else {
        place(*timer);
      }
    }
  }
  behind_ = false;
  position_ = reached;
}

std::optional<Duration> TimerWheel::nextDeadline() {
  const auto slot = earliest();
  if (!slot) return std::nullopt;
  return Ticks(slot->begins);
}

}  // namespace perdure::detail
