// The code of docs/schedules.md and docs/deploying.md.
#include "perdure/schedule/schedule.hpp"
#include "perdure/system/check.hpp"
#include "perdure/workflow/workflow.hpp"

namespace schedules_page {

using namespace perdure;
using namespace std::chrono_literals;

struct Report {
  std::string subject;
  PERDURE_RECORD("report", subject);
};
struct Sweep {
  PERDURE_RECORD("sweep");
};
struct Stock : Actor<Messages<Sweep>> {
  Task<void> handle(Sweep) { co_return; }
};
struct Checkout : Workflow<Report> {
  explicit Checkout(const Entities<Stock>&) {}
  Flow<Result<void>> run(Report) { co_return {}; }
};

Task<Result<void>> declare(System& system, Workflows<Checkout> reports, ActorRef<Stock> carts) {
  const Schedules schedules = hostSchedules(system);
  PERDURE_CHECK(
      co_await schedules["nightly"].declare(Timing::cron("30 2 * * mon-fri", "Europe/Berlin"),
                                            ScheduleAction::start<Report>(reports, "sales")));
  PERDURE_CHECK(co_await schedules["sweep"].declare(
      Timing::every(5min), ScheduleAction::deliver<Sweep>(carts),
      {.missed = Missed::One, .overlap = Overlap::Skip}));
  co_return {};
}

void hostShop(System& system) {
  const auto stock = system.host<Stock>("stock");
  hostWorkflow<Checkout>(system, "checkout", stock);
}

Task<Result<void>> serveShop(System& system) {
  hostShop(system);
  co_await system.stopRequested();
  co_return {};
}

int main(int argc, char** argv) {
  const Options options{.journal = "shop.db"};
  if (const auto status = checkIfAsked(argc, argv, options, hostShop)) return *status;
  return run(options, serveShop) ? 0 : 1;
}

const CheckOptions lenient{.accept = [](const StoreProblem& problem) {
  return problem.onlyHistory || problem.kind == "coupon";
}};

}  // namespace schedules_page
