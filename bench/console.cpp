// What an open console costs, and how quickly its pages answer on a large store.
#include <atomic>
#include <ctime>
#include <fstream>
#include <perdure/http/http.hpp>
#include <perdure/workflow/workflow.hpp>
#include <thread>

#include "recorder.hpp"

namespace perdure::bench {
namespace {

Options withConsole(const std::string& directory) {
  return {.journal = directory, .logLevel = LogLevel::Error, .admin = {.listen = "127.0.0.1:0"}};
}

/// Asks as a browser does, from a thread of its own.
class Browser {
 public:
  Browser(const System& served, const std::string& directory)
      : api_("http://" + served.adminAddress() + "/api/") {
    std::string token;
    std::ifstream(directory + "/admin-read.token") >> token;
    client_ = http::Client({.headers = {{"Authorization", "Bearer " + token}}});
  }

  std::string get(const std::string& view) const {
    http::Response response = must(system_->blockOn(client_.get(api_ + view)));
    expect(response.status == 200, view + " to answer, not " + response.body);
    return std::move(response.body);
  }
  /// What the overview and the lists of workflows and of actors ask for, each every 2 s.
  void refresh() const {
    for (const char* view :
         {"overview", "samples", "stuck?limit=5", "workflows", "kinds", "actors?kind=recorder"}) {
      get(view);
    }
  }

 private:
  std::unique_ptr<System> system_ = must(System::start({}));
  http::Client client_;
  std::string api_;
};

/// With no `pause` there is no console.
Sample persistWatched(const std::string& directory, const Job& job, std::optional<Duration> pause) {
  const Recorders recorders(pause ? withConsole(directory) : Options{.journal = directory}, job);
  expect(recorders.totalCount(job.width) == 0, "an empty journal");
  std::optional<Browser> browser;
  std::jthread watcher;
  if (pause) {
    browser.emplace(recorders.system(), directory);
    watcher = std::jthread([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(*pause)) browser->refresh();
    });
  }
  Sample sample = ClosedLoop(job.events, job.width, [&](std::size_t i) {
                    return recorders.note(i % job.width);
                  }).run(recorders.system());
  watcher = {};
  expect(recorders.totalCount(job.width) == job.events, "every event to be counted");
  if (!browser) return sample;

  // The noise of a rate hides a cost of a few percent, so this measures the cost by itself.
  constexpr int refreshes = 200;
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const std::clock_t before = std::clock();
  for (int done = 0; done < refreshes; ++done) browser->refresh();
  const auto seconds = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  sample.details.emplace_back("ms of CPU for a refresh", 1000 * seconds / refreshes);
  return sample;
}

void openConsole(Bench& bench) {
  const Job job{bench.scaled(400) * 10'000, 10'000};
  const auto watched = [job](std::optional<Duration> pause) {
    return [=](const std::string& directory) { return persistWatched(directory, job, pause); };
  };
  bench.compare({.unit = "events/s",
                 .ours = watched(std::chrono::seconds(2)),
                 .baselines = {{"without a console", watched(std::nullopt)}}});
}

struct Nap {
  bool fails = false;
  PERDURE_RECORD("bench.nap", fails);
};

Task<Result<void>> failToNap() { co_return fail(ErrorCode::Unavailable, "the bed is taken"); }

class Napping : public Workflow<Nap> {
 public:
  Flow<Result<void>> run(Nap nap) {
    constexpr auto month = std::chrono::days(30);
    const StepOptions rarely{.retryAfter = month, .maxRetryAfter = month};
    if (nap.fails)
      PERDURE_CHECK(co_await step("lie down", [](Attempt) { return failToNap(); }, rarely));
    co_await sleepFor(month);
    co_return {};
  }
};

Sample timePages(const std::string& directory, std::size_t count) {
  constexpr std::size_t stuckEvery = 100;
  const Recorders recorders(withConsole(directory));
  System& system = recorders.system();
  const auto naps = hostWorkflow<Napping>(system, "nap");
  ClosedLoop(count, 1000, [&](std::size_t i) { return recorders.note(i); }).run(system);
  ClosedLoop(count, 256, [&](std::size_t i) {
    return naps[std::to_string(i)].start<Nap>(i % stuckEvery == 0);
  }).run(system);
  std::this_thread::sleep_for(std::chrono::seconds(1));

  const Browser browser(system, directory);
  const std::string id = std::to_string(count / 2);
  const std::uint64_t loads = system.metrics().recoveries;
  Sample sample;
  for (const auto& [view, shown] : std::initializer_list<std::pair<std::string, std::string>>{
           {"overview", "runs are stuck"},
           {"stuck", "the bed is taken"},
           {"stuck?contains=" + id, id},
           {"workflows", "nap"},
           {"runs?state=waiting&kind=nap&prefix=" + id, id},
           {"run?kind=nap&id=" + id, "bench.nap"},
           {"kinds", "recorder"},
           {"actors?kind=recorder&prefix=5", "50"},
           {"actor?kind=recorder&id=" + id, "bench.tally"},
           {"events?kind=recorder&id=" + id, "bench.noted"},
           {"search?text=" + id, "Run"}}) {
    const auto start = Clock::now();
    const std::string body = browser.get(view);
    const double milliseconds = 1000 * secondsSince(start);
    expect(body.find(shown) != std::string::npos, "the page to show " + shown);
    sample.details.emplace_back("ms for " + view, milliseconds);
    sample.value = std::max(sample.value, milliseconds);
  }
  expect(system.metrics().recoveries - loads <= 2,
         "only the run and the entity shown to be loaded");
  return sample;
}

void consolePages(Bench& bench) {
  const std::size_t count = bench.scaled(5000) * 200;
  bench.compare(
      {.unit = "ms for the slowest page",
       .lowerIsBetter = true,
       .ours = [=](const std::string& directory) { return timePages(directory, count); }});
}

const Benchmark consoleBenchmark("console", "persist-many while a console is open", openConsole,
                                 Benchmark::When::OnlyIfNamed);
const Benchmark consolePagesBenchmark("console-pages", "its pages, with 1M entities and 1M runs",
                                      consolePages, Benchmark::When::OnlyIfNamed);

}  // namespace
}  // namespace perdure::bench
