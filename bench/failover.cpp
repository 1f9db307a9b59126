#include "failover.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <perdure/perdure.hpp>
#include <system_error>
#include <thread>

namespace perdure::bench {
namespace {

struct Mark {
  using Reply = std::uint64_t;
  PERDURE_RECORD("bench.mark");
};
struct Marks {
  using Events = perdure::Events<Mark>;
  std::uint64_t count = 0;
  void apply(const Mark&) { ++count; }
};

class Marker : public PersistentActor<Marks, Messages<Mark>> {
 public:
  Task<std::uint64_t> handle(Mark mark) {
    co_await persist(mark);
    co_return state().count;
  }
};

std::unique_ptr<System> joinAs(std::string name, const std::string& journal) {
  return must(System::start({.journal = journal,
                             .listen = "127.0.0.1:0",
                             .name = std::move(name),
                             .logLevel = LogLevel::Error}));
}

/// A node in a process of its own.
class Victim {
 public:
  explicit Victim(const std::string& journal) : pid_(::fork()) {
    if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (pid_ == 0) serve(journal);
  }
  Victim(const Victim&) = delete;
  Victim& operator=(const Victim&) = delete;
  ~Victim() {
    signal(SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  void signal(int number) const { ::kill(pid_, number); }

 private:
  [[noreturn]] static void serve(const std::string& journal) noexcept {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    const auto system = joinAs("victim", journal);
    system->host<Marker>("marker");
    for (;;) ::pause();
  }

  pid_t pid_;
};

Task<Result<void>> markUntilAcknowledged(ActorRef<Marker> marker, std::uint64_t earlier) {
  for (;;) {
    const Result<std::uint64_t> count = co_await marker.ask<Mark>();
    if (count && *count <= earlier) co_return fail("an acknowledged write is lost");
    if (count) co_return {};
    if (count.error().code != ErrorCode::OutcomeUnknown) co_return fail(count.error());
  }
}

Task<Result<void>> markAll(Entities<Marker> markers, std::size_t actors, std::uint64_t earlier) {
  TaskGroup tasks;
  for (std::size_t index = 0; index < actors; ++index) {
    tasks.spawn(markUntilAcknowledged(markers[std::to_string(index)], earlier));
  }
  co_return co_await tasks.join();
}

}  // namespace

Sample failOver(const std::string& journal, std::size_t actors, int signal) {
  constexpr std::uint64_t half = 32;
  const Victim victim(journal);
  const auto system = joinAs("survivor", journal);
  const auto markers = system->host<Marker>("marker");
  for (const auto began = Clock::now(); system->metrics().partitions != half;) {
    expect(secondsSince(began) < 60, "the two nodes to share the partitions");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  must(system->blockOn(markAll(markers, actors, 0)));

  const auto start = Clock::now();
  victim.signal(signal);
  must(system->blockOn(markAll(markers, actors, 1)));
  const double milliseconds = 1000 * secondsSince(start);
  expect(system->metrics().partitions == 2 * half, "the survivor to serve every partition");
  return {.value = milliseconds};
}

}  // namespace perdure::bench
