#include "perdure/runtime/random_number.hpp"

#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure {

std::uint64_t randomNumber() { return detail::Scheduler::here().random().next(); }

}  // namespace perdure
