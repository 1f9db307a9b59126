// A system that has the whole process: its main thread and its signals.
#include <array>
#include <cerrno>
#include <csignal>
#include <mutex>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/system/detail/host.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure {
namespace {

using detail::Flag;

/// Catches the first SIGINT and the first SIGTERM while any of these exists.
class StopSignals {
 public:
  StopSignals() {
    const std::lock_guard lock(mutex_);
    if (users_++ != 0) return;
    caught().clear();
    struct sigaction action{};
    action.sa_handler = [](int) {
      const int interrupted = errno;
      caught().set();
      errno = interrupted;
    };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &action, &before_[i]);
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    const std::lock_guard lock(mutex_);
    if (--users_ != 0) return;
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &before_[i], nullptr);
  }

  static const Flag& caught() {
    static const Flag flag;
    return flag;
  }

 private:
  static constexpr std::array signals{SIGINT, SIGTERM};
  static inline std::mutex mutex_;
  static inline unsigned users_ = 0;
  static inline std::array<struct sigaction, signals.size()> before_;
};

Task<Result<void>> callApp(const App& app, System& system) { co_return co_await app(system); }

Result<void> runApp(Options options, const App& app) {
  PERDURE_GET(const auto host, detail::Host::start(std::move(options)));
  detail::Node& node = host->node();
  const Duration grace = node.options().shutdownGrace;
  const StopSignals signals;

  const Flag returned;
  Result<void> result;
  node.system().launch(callApp(app, node.system()), [&](Result<void> outcome) {
    result = std::move(outcome);
    returned.set();
  });
  Flag::waitForAny({&returned, &host->stopWanted, &StopSignals::caught()});
  const bool cutShort = !Flag::waitForAny({&returned}, Duration(1));
  node.requestStop();
  if (node.stopIsAwaited()) Flag::waitForAny({&returned}, grace);

  // This ends the app one way or another, and makes its result ours to read.
  const Result<void> stopped = host->shutdown(grace);
  const bool stoppedAsAsked = cutShort && !result && result.error().code == ErrorCode::Stopped;
  const bool journalFailed = !stopped && stopped.error().code != ErrorCode::TimedOut;
  return result || stoppedAsAsked || journalFailed ? stopped : result;
}

}  // namespace

Result<void> run(Options options, App app) {
  detail::Logger logger(options.log, options.logLevel, [] { return Duration(); });
  Result<void> result = runApp(std::move(options), app);
  if (!result) logger.error(result.error().message);
  return result;
}

}  // namespace perdure
