#include <atomic>
#include <cstddef>

#include "support/catch.hpp"
#include "support/sanitizer.hpp"
#include "support/temp_dir.hpp"
#include "system/tally.hpp"

namespace {
std::atomic<std::size_t> allocations = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" void* __real__Znwm(std::size_t size);
extern "C" void* __wrap__Znwm(std::size_t size) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  return __real__Znwm(size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace perdure::test {
namespace {

constexpr int messagesPerRound = 300;

Task<Result<void>> exercise(Entities<Tally> tallies) {
  const auto one = tallies["one"];
  for (int message = 0; message < messagesPerRound; ++message) {
    PERDURE_CHECK(one.tell(AddAsync{1}));
    PERDURE_CHECK(co_await one.send(AddAsync{1}));
    if (message % 10 == 0) PERDURE_CHECK(co_await one.ask(Add{1}));
  }
  co_return co_await one.ask<Pass>(tallies["other"], messagesPerRound);
}

/// The least of several rounds, since buffers grow to fit whatever the threads' timing asks.
Task<Result<std::size_t>> fewestAllocations(Entities<Tally> tallies) {
  std::size_t fewest = SIZE_MAX;
  for (int round = 0; round < 30 && fewest != 0; ++round) {
    const std::size_t before = allocations;
    PERDURE_CHECK(co_await exercise(tallies));
    fewest = std::min(fewest, allocations - before);
  }
  co_return fewest;
}

TEST_CASE("in the steady state messages, frames, writes and deliveries allocate nothing") {
  const TempDir directory;
  const auto system = must(System::start({.journal = directory / "journal"}));
  const std::size_t fewest = must(system->blockOn(fewestAllocations(system->host<Tally>("tally"))));
  if (!underAddressSanitizer) {
    CHECK(fewest == 0);
  } else {
    CHECK(fewest > messagesPerRound);
  }
}

}  // namespace
}  // namespace perdure::test
