#include <cstdint>

#include "simulation/workload.hpp"
#include "support/catch.hpp"

namespace perdure::simulated {
namespace {

// A sanitizer makes a seed some thirty times slower.
constexpr std::uint64_t seedsPerWorkload = PERDURE_SANITIZED ? 20 : 50;

TEST_CASE("every workload keeps its promises under random faults") {
  for (const auto& [name, make] : workloads()) {
    for (std::uint64_t seed = 0; seed < seedsPerWorkload; ++seed) {
      INFO("to replay: PERDURE_SEED=" << seed << " soak " << name);
      REQUIRE(runTrial(name, seed));
    }
  }
}

TEST_CASE("one seed always gives the same run, and another seed another") {
  for (const auto& [name, make] : workloads()) {
    std::uint64_t previous = 0;
    for (std::uint64_t seed = 1000; seed < 1002; ++seed) {
      CAPTURE(name, seed);
      const std::uint64_t hash = test::must(runTrial(name, seed));
      CHECK(runTrial(name, seed) == hash);
      CHECK(hash != std::exchange(previous, hash));
    }
  }
}

}  // namespace
}  // namespace perdure::simulated
