#include "perdure/runtime/detail/native_platform.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ctime>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/runtime/detail/native_driver.hpp"
#include "perdure/runtime/detail/thread_workers.hpp"

namespace perdure::detail {
namespace {

// Offloaded work often waits rather than computes, so small machines get more than their cores.
constexpr unsigned fewestSharedWorkers = 8;

Duration readClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return Duration(time.tv_sec * std::nano::den + time.tv_nsec);
}

Result<IoBackend> applyEnvironment(IoBackend backend) {
  const char* variable = std::getenv("PERDURE_IO");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string_view name = variable != nullptr ? variable : "";
  if (backend != IoBackend::Automatic || name.empty()) return backend;
  if (name == "io_uring") return IoBackend::IoUring;
  if (name == "epoll") return IoBackend::Epoll;
  return fail(ErrorCode::Invalid,
              fmt::format("PERDURE_IO is {:?}: set it to io_uring or epoll, or unset it", name));
}

class NativePlatform final : public Platform {
 public:
  NativePlatform(IoBackend backend, std::function<void(std::string_view)> warn)
      : backend_(applyEnvironment(backend)), warn_(std::move(warn)) {}

  Duration monotonic() override { return readClock(CLOCK_MONOTONIC); }
  Duration coarseMonotonic() override { return readClock(CLOCK_MONOTONIC_COARSE); }
  Duration sinceBoot() override { return readClock(CLOCK_BOOTTIME); }
  Timestamp wallClock() override {
    return Timestamp(std::chrono::floor<Timestamp::duration>(readClock(CLOCK_REALTIME)));
  }
  std::uint64_t entropy() override {
    std::uint64_t bits = 0;
    invariant(getentropy(&bits, sizeof bits) == 0, "the kernel gave no random bits");
    return bits;
  }

  Result<std::unique_ptr<Driver>> makeDriver() override {
    PERDURE_GET(const IoBackend backend, Result<IoBackend>(backend_));
    if (backend == IoBackend::Epoll) return makeEpollDriver();
    auto ring = makeUringDriver();
    if (ring) return ring;
    const std::string& why = ring.error().message;
    if (backend == IoBackend::IoUring) {
      return fail(ring.error().code, why + "; or choose epoll, which keeps every guarantee");
    }
    if (!warned_.exchange(true) && warn_) warn_("using epoll, because " + why);
    return makeEpollDriver();
  }

  std::unique_ptr<Workers> makeWorkers(std::string_view name, unsigned threads) override {
    return makeThreadWorkers(name, threads);
  }
  Workers& sharedWorkers() override { return *shared_; }

 private:
  Result<IoBackend> backend_;
  std::function<void(std::string_view)> warn_;
  std::atomic<bool> warned_ = false;
  std::unique_ptr<Workers> shared_ = makeThreadWorkers(
      "perdure-offload", std::max(std::thread::hardware_concurrency(), fewestSharedWorkers));
};

}  // namespace

std::unique_ptr<Platform> makeNativePlatform(IoBackend backend,
                                             std::function<void(std::string_view)> warn) {
  reserveStandardDescriptors();
  return std::make_unique<NativePlatform>(backend, std::move(warn));
}

}  // namespace perdure::detail
