// Inspection on real threads and LMDB. tests/simulation has the cases, one promise at a time.
#include <chrono>
#include <string>

#include "perdure/system/detail/inspection/inspection.hpp"
#include "support/catch.hpp"
#include "support/temp_dir.hpp"
#include "system/tally.hpp"

namespace perdure::test::inspecting {
namespace {

namespace inspection = detail::inspection;

struct Scatter {
  int destinations = 0;
};

class Scatterer : public PersistentActor<Sum, Messages<Scatter>> {
 public:
  PersistenceOptions options() const override { return {.redeliverAfter = std::chrono::hours(1)}; }
  Task<void> handle(Scatter scatter) {
    Batch batch;
    for (int number = 0; number < scatter.destinations; ++number) {
      batch.add(deliver<Add>(system().entities<Tally>("gone")[std::to_string(number)], 1));
    }
    co_await persist(batch);
  }
};

TEST_CASE(
    "a search that takes many turns counts each stuck lane once, and a shutdown may cut it short") {
  constexpr int senders = 4;
  constexpr int lanesOfEach = 5000;
  const TempDir directory;
  const auto system = must(System::start({.journal = directory.path(), .threads = 2}));
  const auto scatterers = system->host<Scatterer>("scatterer");
  for (int sender = 0; sender < senders; ++sender) {
    must(system->blockOn(scatterers[std::to_string(sender)].ask<Scatter>(lanesOfEach)));
  }
  const auto find = [&] { return inspection::findStuck(*system, {}); };
  const auto countOf = [](const inspection::StuckPage& page) {
    return page.counts.empty() ? 0 : page.counts.front().count;
  };
  inspection::StuckPage page;
  while (countOf(page) < std::uint64_t{senders} * lanesOfEach) page = must(system->blockOn(find()));
  CHECK(countOf(page) == std::uint64_t{senders} * lanesOfEach);
  REQUIRE(page.items.size() == 100);

  must(system->blockOn(inspection::decide(*system, page.items.front().item, Decision::Abandon)));
  CHECK(failsWith(system->blockOn(inspection::retryNow(*system, page.items.front().item)),
                  ErrorCode::NotFound));
  system->launch(find(), [](const Result<inspection::StuckPage>&) {});
  CHECK(system->shutdown(std::chrono::seconds(60)));
}

}  // namespace
}  // namespace perdure::test::inspecting
