// Choosing a driver, and what must hold on whichever is chosen.
#include <liburing.h>
#include <sys/resource.h>

#include <array>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <functional>
#include <random>
#include <vector>

#include "perdure/runtime/detail/native_driver.hpp"
#include "runtime/rig.hpp"
#include "support/process.hpp"
#include "support/sanitizer.hpp"
#include "support/seccomp.hpp"

namespace {
/// Gives the errno with which a pretended kernel refuses a ring, or 0.
thread_local int (*refuseRing)(unsigned entries, unsigned flags) = nullptr;
thread_local std::size_t allocationCount = 0;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" {
int __real_io_uring_queue_init_params(unsigned entries, io_uring* ring, io_uring_params* wanted);
int __wrap_io_uring_queue_init_params(unsigned entries, io_uring* ring, io_uring_params* wanted) {
  const int error = refuseRing != nullptr ? refuseRing(entries, wanted->flags) : 0;
  return error != 0 ? -error : __real_io_uring_queue_init_params(entries, ring, wanted);
}
void* __real__Znwm(std::size_t size);
void* __wrap__Znwm(std::size_t size) {
  ++allocationCount;
  return __real__Znwm(size);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace perdure::test {
namespace {

bool kernelGivesRings() { return detail::makeUringDriver().has_value(); }

std::ptrdiff_t openDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

void checkThatItWorks(std::unique_ptr<detail::Driver> driver) {
  Rig rig(std::move(driver));
  Connected pair = connectPair(rig);
  CHECK(codeOf(rig.run(timeout(100us, pair.far.readFrame(10)))) == ErrorCode::TimedOut);
  Started reader(pair.far.readFrame(10));
  must(rig.run(pair.near.writeFrame("works")));
  CHECK(must(reader.finish()) == "works");
  CHECK(rig.run(offload([] { return 1; })) == 1);
}

struct WatchedPlatform {
  explicit WatchedPlatform(IoBackend backend)
      : platform(detail::makeNativePlatform(
            backend, [this](std::string_view line) { warnings.emplace_back(line); })) {}

  std::vector<std::string> warnings;
  std::unique_ptr<detail::Platform> platform;
};

void checkFallback(const std::string& remedy) {
  const auto before = openDescriptors();
  WatchedPlatform automatic(IoBackend::Automatic);
  for (int scheduler = 0; scheduler < 2; ++scheduler) {
    checkThatItWorks(must(automatic.platform->makeDriver()));
  }
  REQUIRE(automatic.warnings.size() == 1);
  CHECK(automatic.warnings[0].starts_with("using epoll, because"));
  CHECK(automatic.warnings[0].find(remedy) != std::string::npos);

  const auto forced = WatchedPlatform(IoBackend::IoUring).platform->makeDriver();
  CHECK(failsWith(forced, ErrorCode::Unavailable, remedy));
  CHECK(failsWith(forced, ErrorCode::Unavailable, "or choose epoll"));
  CHECK(openDescriptors() == before);
}

// These change their process for good, so the test after them runs each in a child.

TEST_CASE("child: EPERM", "[.]") {
  blockIoUring(EPERM);
  checkFallback("seccomp profile");
}

TEST_CASE("child: ENOSYS", "[.]") {
  blockIoUring(ENOSYS);
  checkFallback("kernel.io_uring_disabled");
}

TEST_CASE("child: ENOMEM", "[.]") {
  refuseRing = [](unsigned, unsigned) { return ENOMEM; };
  checkFallback("ulimit -l");
}

TEST_CASE("child: an old kernel", "[.]") {
  refuseRing = [](unsigned, unsigned) { return EINVAL; };
  checkFallback("Linux 5.13");
}

TEST_CASE("child: little locked memory", "[.]") {
  const rlimit little{65536, 65536};
  REQUIRE(setrlimit(RLIMIT_MEMLOCK, &little) == 0);
  const auto before = openDescriptors();
  WatchedPlatform automatic(IoBackend::Automatic);
  std::vector<std::unique_ptr<detail::Driver>> drivers(32);
  for (auto& driver : drivers) driver = must(automatic.platform->makeDriver());
  for (auto& driver : drivers) checkThatItWorks(std::move(driver));
  CHECK(automatic.warnings.size() <= 1);
  CHECK(openDescriptors() == before);
}

TEST_CASE("child: PERDURE_IO", "[.]") {
  blockIoUring(EPERM);
  // NOLINTBEGIN(concurrency-mt-unsafe): it has no other thread
  setenv("PERDURE_IO", "io_uring", 1);
  CHECK(failsWith(WatchedPlatform(IoBackend::Automatic).platform->makeDriver(),
                  ErrorCode::Unavailable, "seccomp"));
  CHECK(WatchedPlatform(IoBackend::Epoll).platform->makeDriver().has_value());
  setenv("PERDURE_IO", "select", 1);
  CHECK(failsWith(WatchedPlatform(IoBackend::Automatic).platform->makeDriver(), ErrorCode::Invalid,
                  "PERDURE_IO is \"select\""));
  setenv("PERDURE_IO", "epoll", 1);
  // NOLINTEND(concurrency-mt-unsafe)
  WatchedPlatform chosen(IoBackend::Automatic);
  checkThatItWorks(must(chosen.platform->makeDriver()));
  CHECK(chosen.warnings.empty());
}

TEST_CASE("a refused ring means epoll and one warning, or an error with a remedy if forced") {
  const std::string child =
      GENERATE("EPERM", "ENOSYS", "ENOMEM", "an old kernel", "little locked memory", "PERDURE_IO");
  const auto outcome =
      Process({"/proc/self/exe", "child: " + child}, {.environment = {"PERDURE_IO="}}).wait();
  INFO(outcome.output << outcome.errors);
  CHECK(outcome.status == 0);
  CHECK(outcome.output.find("All tests passed") != std::string::npos);
}

TEST_CASE("a ring does without the size or the features that a kernel refuses") {
  if (!kernelGivesRings()) return;
  const std::array<decltype(refuseRing), 3> kernels{
      [](unsigned entries, unsigned) { return entries > 8 ? ENOMEM : 0; },
      [](unsigned, unsigned flags) { return flags >= IORING_SETUP_SINGLE_ISSUER ? EINVAL : 0; },
      [](unsigned, unsigned flags) { return flags >= IORING_SETUP_COOP_TASKRUN ? EINVAL : 0; }};
  for (const auto kernel : kernels) {
    refuseRing = kernel;
    auto driver = detail::makeUringDriver();
    refuseRing = nullptr;
    checkThatItWorks(must(std::move(driver)));
  }
}

struct Stream {
  explicit Stream(Connected ends) : pair(std::move(ends)) {}
  Connected pair;
  std::string sent;
  std::string received;
  std::optional<Started<void>> reader;
};

Task<void> readOnce(Stream& stream, Duration limit, int& ended) {
  std::vector<char> buffer(64);  // on the heap, where AddressSanitizer watches it
  const auto count = co_await timeout(limit, stream.pair.far.read(buffer));
  if (count) stream.received.append(buffer.data(), *count);
  ++ended;
}

TEST_CASE("on a tiny ring, reads that time out, are cancelled or are torn down end once each") {
  const auto seed = GENERATE(range(0U, 3U));
  CAPTURE(seed);
  std::mt19937 random(seed);
  const auto before = openDescriptors();
  {
    Rig rig(must(kernelGivesRings() ? detail::makeUringDriver(4) : detail::makeEpollDriver()));
    Listener listener = must(rig.run(listen("127.0.0.1:0")));
    int started = 0;
    int ended = 0;
    std::deque<Stream> streams;
    while (streams.size() < 200) streams.emplace_back(connectTo(rig, listener));
    const auto startReads = [&](Duration limit) {
      for (Stream& stream : streams) {
        stream.reader.emplace(readOnce(stream, limit * (random() % 4), ended));
        ++started;
      }
    };
    const auto disturb = [&] {
      for (Stream& stream : streams) {
        if (random() % 2 == 0) {
          const std::string text = std::to_string(random());
          must(rig.run(stream.pair.near.write(text)));
          stream.sent += text;
        }
        if (Stream& other = streams[random() % streams.size()]; random() % 2 == 0) {
          other.reader->cancel();
        }
      }
    };
    for (int round = 0; round < 5; ++round) {
      startReads(2ms);
      disturb();
      for (Stream& stream : streams) stream.reader->finish();
    }
    CHECK(ended == started);
    for (Stream& stream : streams) {
      while (stream.received.size() < stream.sent.size()) rig.run(readOnce(stream, forEver, ended));
      REQUIRE(stream.received == stream.sent);
    }
    startReads(forEver);
    disturb();
    startReads(forEver);  // destroys the readers in mid-flight
    rig.scheduler().tick();
  }
  CHECK(openDescriptors() == before);
}

Task<Result<void>> awaitFrame(Socket socket) {
  PERDURE_CHECK(co_await socket.readFrame(10));
  co_return {};
}

TEST_CASE("a task that waits for I/O can be destroyed after its scheduler") {
  const auto before = openDescriptors();
  {
    TaskGroup outliving;
    Rig rig;
    Connected pair = connectPair(rig);
    outliving.spawn(awaitFrame(std::move(pair.near)));
    outliving.spawn(awaitFrame(std::move(pair.far)));
    rig.settle();
  }
  CHECK(openDescriptors() == before);
}

TEST_CASE("an idle scheduler sleeps", "[threaded]") {
  Rig rig;
  Listener listener = must(rig.run(listen("127.0.0.1:0")));
  Connected pair = connectTo(rig, listener);
  must(rig.run(pair.far.write("never read")));
  rig.run(offload([] {}));  // leaves the waker's descriptor readable
  Started acceptor(listener.accept());
  Started reader(pair.far.readFrame(10));
  Started sleeper(sleep(100ms));
  int ticks = 0;
  rig.scheduler().runUntil([&] {
    ++ticks;
    return sleeper.done();
  });
  CHECK(ticks < 20);
}

Task<Result<void>> bounce(Connected& pair, Channel<int> channel, int rounds) {
  std::array<char, 4> buffer{};
  for (int round = 0; round < rounds; ++round) {
    PERDURE_CHECK(co_await pair.near.write("ping"));
    PERDURE_CHECK(co_await timeout(forEver, pair.far.read(buffer)));
    PERDURE_CHECK(co_await pair.far.writeFrame("pong"));
    PERDURE_CHECK(co_await pair.near.readFrame(4));
    PERDURE_CHECK(co_await channel.send(round));
    PERDURE_CHECK(co_await channel.receive());
    co_await sleep(0s);
  }
  co_return {};
}

TEST_CASE("in the steady state sockets, channels and timers allocate nothing") {
  Rig rig;
  Connected pair = connectPair(rig);
  const Channel<int> channel(1);
  const auto allocationsIn = [&](int rounds) {
    const std::size_t before = allocationCount;
    must(rig.run(bounce(pair, channel, rounds)));
    return allocationCount - before;
  };
  REQUIRE(allocationsIn(10) > 0);
  if (underAddressSanitizer) return;
  CHECK(allocationsIn(1000) < 20);  // a channel's deque takes a block now and then
}

}  // namespace
}  // namespace perdure::test
