#include "perdure/actor/detail/restart_policy.hpp"

#include "support/catch.hpp"

namespace perdure::detail {
namespace {

using namespace std::chrono_literals;

Limits twoRestarts() {
  Limits limits;
  limits.maxRestarts = 2;
  limits.restartAfter = 1s;
  limits.maxRestartAfter = 5s;
  return limits;
}

TEST_CASE("restarts back off, and only the actor's own faults count towards their limit") {
  const Limits limits = twoRestarts();
  RestartPolicy policy;
  CHECK((policy.afterFault(Blame::Actor, 0s, limits) == 1s));
  CHECK((policy.afterFault(Blame::Journal, 0s, limits) == 2s));
  CHECK((policy.afterFault(Blame::Journal, 0s, limits) == 4s));
  CHECK((policy.afterFault(Blame::Actor, 0s, limits) == 5s));
  SECTION("the next is one too many") { CHECK(!policy.afterFault(Blame::Actor, 0s, limits)); }
  SECTION("a handled message ends the row") {
    policy.recovered();
    CHECK((policy.afterFault(Blame::Actor, 0s, limits) == 1s));
  }
  SECTION("so does an incarnation that lasts longer than the longest pause") {
    policy.restarted(10s);
    CHECK((policy.afterFault(Blame::Actor, 16s, limits) == 1s));
  }
}

TEST_CASE("a hopeless fault is not restarted at all") {
  CHECK(!RestartPolicy().afterFault(Blame::Hopeless, 0s, twoRestarts()));
}

}  // namespace
}  // namespace perdure::detail
