// The two examples, as real processes with a proxy between them.
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "remote/proxy.hpp"
#include "support/loop.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using Lines = std::vector<std::string>;

/// One run of an example. Its output goes to a file, so that reading it never blocks the proxy.
class Example {
 public:
  Example(const std::string& log, Lines arguments)
      : log_(log), process_(std::move(arguments), {.logFile = log}) {}

  Process& process() { return process_; }
  std::string output() const { return (std::stringstream() << std::ifstream(log_).rdbuf()).str(); }
  /// What follows `prefix` in each whole line that starts with it.
  Lines after(std::string_view prefix) const {
    Lines found;
    std::istringstream lines(output());
    for (std::string line; std::getline(lines, line) && !lines.eof();) {
      if (line.starts_with(prefix)) found.push_back(line.substr(prefix.size()));
    }
    return found;
  }

 private:
  std::string log_;
  Process process_;
};

class Stage {
 public:
  explicit Stage(std::string program)
      : program_(std::move(program)), proxy(must(loop_.run(listen("127.0.0.1:0")))) {}

  std::unique_ptr<Example> start(Lines arguments) {
    arguments.insert(arguments.begin(), program_);
    return std::make_unique<Example>(directory / ("log" + std::to_string(++runs_)), arguments);
  }
  std::unique_ptr<Example> startListener(Lines arguments) {
    arguments.insert(arguments.end(), {"--listen", "127.0.0.1:0"});
    auto example = start(arguments);
    until(*example, [&] { return !example->after("listening on ").empty(); });
    proxy.target = example->after("listening on ").front();
    return example;
  }
  std::unique_ptr<Example> startSender(Lines flags) {
    flags.insert(flags.begin(),
                 {"sender", "--journal", directory / "out", "--to", proxy.address()});
    return start(flags);
  }

  /// It is patient for as long as more than heartbeats pass the proxy.
  void until(Example& example, const std::function<bool()>& done) {
    auto lastProgress = std::chrono::steady_clock::now();
    for (std::size_t passed = proxy.bytesFromCallers; !done();) {
      const auto now = std::chrono::steady_clock::now();
      if (proxy.bytesFromCallers > passed + 50'000) {
        passed = proxy.bytesFromCallers;
        lastProgress = now;
      }
      const bool over = !example.process().running() || now > lastProgress + Process::patience;
      if (over && !done()) FAIL("waited in vain; the example said:\n" << example.output());
      loop_.run(sleep(std::chrono::milliseconds(2)));
    }
  }
  void finish(Example& example) {
    until(example, [&] { return !example.process().running(); });
    INFO(example.output());
    REQUIRE(example.process().wait().status == 0);
  }

 private:
  std::string program_;
  int runs_ = 0;
  Loop loop_;
  detail::Scheduler::Entered entered_{loop_.scheduler()};

 public:
  TempDir directory;
  Proxy proxy;
};

TEST_CASE("hellos wait for a destination that is down, and never come back once settled") {
  Stage stage(PERDURE_AT_LEAST_ONCE);
  auto sender = stage.startSender({"--redeliver-ms", "20", "--warn-after", "3"});
  stage.until(*sender, [&] { return !sender->after("hello-3 is unconfirmed").empty(); });
  CHECK(sender->after("stored ") == Lines{"hello-1", "hello-2", "hello-3"});
  SECTION("with the sender running") {}
  SECTION("with the sender killed and started again") {
    sender.reset();
    sender = stage.startSender({"--burst", "1"});
  }
  const auto destination = stage.startListener({"destination"});
  stage.finish(*sender);
  CHECK(destination->after("received ") == Lines{"hello-1", "hello-2", "hello-3"});

  stage.finish(*stage.startSender({"--hellos", "4"}));
  CHECK(destination->after("received ") == Lines{"hello-1", "hello-2", "hello-3", "hello-4"});
}

TEST_CASE("the destination gets only the hellos that were not abandoned") {
  Stage stage(PERDURE_AT_LEAST_ONCE);
  const auto impatient =
      stage.startSender({"--redeliver-ms", "20", "--warn-after", "2", "--abandon"});
  stage.finish(*impatient);
  CHECK(impatient->after("abandoned ") == Lines{"hello-1", "hello-2", "hello-3"});

  const auto destination = stage.startListener({"destination"});
  stage.finish(*stage.startSender({"--hellos", "5"}));
  CHECK(destination->after("received ") == Lines{"hello-4", "hello-5"});
}

/// Something goes wrong each time about `share` bytes have passed the proxy. The stream has to
/// outlast that, at some 13 bytes a message.
void streamThroughMishaps(std::size_t count, std::size_t mishaps, std::size_t share) {
  const auto seed = Catch::rngSeed();
  CAPTURE(seed);
  detail::Random random(seed);
  Stage stage(PERDURE_EXACTLY_ONCE);
  const Lines receiving{"receiver", "--journal", stage.directory / "in"};
  const Lines sending{"--count", std::to_string(count)};
  auto receiver = stage.startListener(receiving);
  auto sender = stage.startSender(sending);

  for (std::size_t round = 0; round < mishaps; ++round) {
    Proxy& proxy = stage.proxy;
    proxy.pauseAt = proxy.bytesFromCallers + share / 2 + random.below(share);
    stage.until(*sender, [&] { return proxy.bytesFromCallers >= proxy.pauseAt; });
    if (round % 2 == 1) {
      proxy.plan(static_cast<Proxy::Mishap>(round / 2 % 4));
      continue;
    }
    const auto victims = round < 4 ? 1 + round / 2 : 1 + random.below(3);
    if ((victims & 1U) != 0) sender.reset();
    if ((victims & 2U) != 0) {
      proxy.target.clear();
      receiver.reset();
      receiver = stage.startListener(receiving);
    }
    if (!sender) sender = stage.startSender(sending);
  }
  stage.proxy.pauseAt = SIZE_MAX;
  stage.finish(*sender);
  const std::string all = std::to_string(count);
  CHECK(sender->after("received ") == Lines{all + ", the last " + all + ", 0 out of place"});
  CHECK(stage.proxy.connections > mishaps / 4);
}

TEST_CASE("a stream arrives once and in order through cuts, stalls, delays and kills") {
  streamThroughMishaps(40'000, 16, 15'000);
}

TEST_CASE("a million messages arrive once and in order through the same", "[.million]") {
  streamThroughMishaps(1'000'000, 200, 60'000);
}

}  // namespace
}  // namespace perdure::test
