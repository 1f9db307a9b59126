// A system that has the whole process: its main thread and its signals.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <mutex>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/system/detail/at_rest.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/system/detail/node_runner.hpp"

namespace perdure {
namespace {

using detail::Flag;

/// Catches the first SIGINT or SIGTERM while any of these exists. A second one ends the process,
/// unless it comes within `repeatWindow`: one request often arrives twice, as when `timeout`
/// signals its child and then its process group.
class StopSignals {
 public:
  StopSignals() {
    const std::lock_guard lock(mutex_);
    if (users_++ != 0) return;
    caught().clear();
    number_ = 0;
    caughtAt_ = never;
    catching_ = true;
    struct sigaction action{};
    action.sa_handler = handle;
    action.sa_flags = SA_RESTART;
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &action, &before_[i]);
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    const std::lock_guard lock(mutex_);
    if (--users_ != 0) return;
    catching_ = false;
    for (std::size_t i = 0; i < signals.size(); ++i) {
      // The repeat may come after a quick stop. In all else, `handle` now acts as the default does.
      if (number_ != 0 && before_[i].sa_handler == SIG_DFL) continue;
      sigaction(signals[i], &before_[i], nullptr);
    }
  }

  static const Flag& caught() {
    static const Flag flag;
    return flag;
  }
  /// Of the signal that was caught, or 0.
  static int number() { return number_; }

 private:
  using Clock = std::chrono::steady_clock;

  static void handle(int signal) {
    const int interrupted = errno;
    const Clock::time_point now = Clock::now();
    Clock::time_point first = caughtAt_;
    if (catching_ && first == never && caughtAt_.compare_exchange_strong(first, now)) {
      number_ = signal;
      caught().set();
    } else if (now >= first + repeatWindow) {
      std::signal(signal, SIG_DFL);
      std::raise(signal);
    }
    errno = interrupted;
  }

  static constexpr std::array signals{SIGINT, SIGTERM};
  static constexpr Duration repeatWindow = std::chrono::milliseconds(500);
  static constexpr Clock::time_point never = Clock::time_point::min();
  static inline std::atomic<Clock::time_point> caughtAt_ = never;
  static inline std::atomic<bool> catching_ = false;
  static inline std::atomic<int> number_ = 0;
  static inline std::mutex mutex_;
  static inline unsigned users_ = 0;
  static inline std::array<struct sigaction, signals.size()> before_;
};

Task<Result<void>> callApp(const App& app, System& system) { co_return co_await app(system); }

/// Why `run` fails although the app may not say so: the shutdown fails the app's calls, and an app
/// that takes a failed call for the end of its work returns success.
Error interruptedBy(int signal) {
  return {ErrorCode::Stopped, fmt::format("{} stopped the program before it had finished",
                                          signal == SIGINT ? "SIGINT" : "SIGTERM")};
}

Error tooSlowToStop(Duration grace) {
  return {ErrorCode::TimedOut,
          fmt::format("the program had not finished {:g} s after it was asked to stop "
                      "(Options::shutdownGrace)",
                      std::chrono::duration<double>(grace).count())};
}

Result<void> runApp(Options options, detail::JournalUse use, const App& app) {
  PERDURE_GET(const auto runner, detail::NodeRunner::start(std::move(options), use));
  detail::Node& node = runner->node();
  const Duration grace = node.options().shutdownGrace;
  const StopSignals signals;

  const Flag returned;
  Result<void> result;
  node.system().launch(callApp(app, node.system()), [&](Result<void> outcome) {
    result = std::move(outcome);
    returned.set();
  });
  Flag::waitForAny({&returned, &runner->stopWanted, &StopSignals::caught()});
  const int signal = StopSignals::number();
  const bool returnedFirst = Flag::waitForAny({&returned}, Duration(1));
  node.requestStop();
  const bool givenGrace = !returnedFirst && node.stopIsAwaited();
  const bool overran = givenGrace && !Flag::waitForAny({&returned}, std::max(grace, Duration(1)));

  // The shutdown ends the app's task and joins its thread, so `result` is safe to read after it.
  Result<void> stopped = runner->shutdown(grace);
  const bool journalFailed = !stopped && stopped.error().code != ErrorCode::TimedOut;
  if (journalFailed) return stopped;
  if (overran) return fail(tooSlowToStop(grace));
  if (returnedFirst || givenGrace) return result ? stopped : result;

  // The system shut down under the app.
  if (!result && result.error().code != ErrorCode::Stopped) return result;
  // A server that was still starting has come to its `stopRequested` meanwhile, and returned.
  const bool waitedForIt = result && node.stopIsAwaited();
  if (signal != 0 && !waitedForIt) return fail(interruptedBy(signal));
  return stopped;
}

Result<void> runAndLog(Options options, detail::JournalUse use, const App& app) {
  detail::Logger logger(options.log, options.logLevel, [] { return Duration(); });
  Result<void> result = runApp(std::move(options), use, app);
  if (!result) logger.error(result.error().message);
  return result;
}

}  // namespace

Result<void> run(Options options, App app) {
  return runAndLog(std::move(options), detail::JournalUse::ReadWrite, app);
}

Result<void> detail::runAtRest(Options options, App app) {
  return runAndLog(std::move(options), JournalUse::AtRest, app);
}

}  // namespace perdure
