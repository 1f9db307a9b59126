#include "perdure/runtime/detail/timer_wheel.hpp"

#include <algorithm>
#include <bit>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {
namespace {

using Micros = std::chrono::microseconds;

// Keeps every deadline within a Duration.
constexpr Duration longestDelay = std::chrono::years(100);
/// A slot may hold any number of timers, so a call that is not to fire all leaves off after so
/// many.
constexpr std::size_t mostStepsPerAdvance = 16'384;

}  // namespace

void TimerWheel::start(Timer& timer, Duration delay) {
  timer.micros_ =
      std::chrono::ceil<Micros>(std::clamp(delay, Duration::zero(), longestDelay)).count();
  unplaced_.pushBack(timer);
}

void TimerWheel::place(Timer& timer) {
  static_assert(levels * slotBits >= std::bit_width<std::uint64_t>(
                                         std::chrono::floor<Micros>(Duration::max()).count()),
                "the wheel has a level for every digit of a deadline");
  const unsigned level = (std::bit_width((timer.micros_ ^ position_) | 1U) - 1) / slotBits;
  const unsigned slot = (timer.micros_ >> (level * slotBits)) % slots;
  wheel_[level][slot].pushBack(timer);
  occupied_[level] |= std::uint64_t{1} << slot;
}

std::optional<TimerWheel::Slot> TimerWheel::earliest() {
  // A slot that the position is already in has been left half done. Its timers may be the earliest.
  for (unsigned level = 1; behind_ && level < levels; ++level) {
    auto& timers = wheel_[level][(position_ >> (level * slotBits)) % slots];
    if (!timers.empty()) return Slot{&timers, position_};
  }
  for (unsigned level = 0; level < levels; ++level) {
    for (std::uint64_t& bits = occupied_[level]; bits != 0; bits &= bits - 1) {
      const unsigned slot = std::countr_zero(bits);
      if (wheel_[level][slot].empty()) continue;
      const unsigned shift = level * slotBits;
      const std::uint64_t rotation = position_ >> (shift + slotBits) << (shift + slotBits);
      return Slot{&wheel_[level][slot], rotation | std::uint64_t{slot} << shift};
    }
  }
  return std::nullopt;
}

void TimerWheel::advance(Duration now, std::size_t enough) {
  const std::uint64_t origin = std::chrono::ceil<Micros>(now).count();
  while (Timer* timer = unplaced_.front()) {
    timer->micros_ += origin;
    place(*timer);
  }
  const std::uint64_t reached = std::chrono::floor<Micros>(now).count();
  audit([&] { return reached >= position_; }, "the clock of a timer wheel never goes back");
  std::size_t fired = 0;
  std::size_t stepsLeft = std::max(enough, mostStepsPerAdvance);
  for (auto slot = earliest(); slot && slot->begins <= reached; slot = earliest()) {
    behind_ = fired >= enough && Micros(reached - slot->begins) < longestPostponement;
    if (behind_) return;
    position_ = slot->begins;
    while (Timer* timer = slot->timers->popFront()) {
      if (timer->micros_ <= position_) {
        audit([&] { return timer->micros_ == position_; }, "timers fire in order of deadline");
        ++fired;
        timer->expired();
      } else {
        place(*timer);
      }
      behind_ = --stepsLeft == 0;
      if (behind_) return;
    }
  }
  behind_ = false;
  position_ = reached;
}

std::optional<Duration> TimerWheel::nextDeadline() {
  const auto slot = earliest();
  if (!slot) return std::nullopt;
  return Micros(slot->begins);
}

}  // namespace perdure::detail
