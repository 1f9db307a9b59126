// Two processes on loopback: exactly-once delivery with and without TLS, the round trip of an ask,
// and draining a backlog after an outage.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>
#include <iostream>
#include <thread>

#include "deliveries.hpp"

namespace perdure::bench {
namespace {

/// Runs `work` in a process that dies with this one. Call it with no other thread running.
pid_t forkToRun(const std::function<void()>& work) {
  const pid_t child = ::fork();
  expect(child >= 0, "to be able to fork");
  if (child != 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    work();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
  }
  ::_exit(1);
}

/// `certificates` is a directory, or empty for no TLS.
Options nodeOptions(const std::string& name, const std::string& directory,
                    const std::string& certificates) {
  Options options{.journal = directory + '/' + name, .name = name, .logLevel = LogLevel::Error};
  if (!certificates.empty()) {
    const std::string own = certificates + '/' + name;
    options.network.tls = {own + ".pem", own + ".key", certificates + "/authority.pem"};
  }
  return options;
}

/// Another process, with an exposed Consumer.
class ConsumerProcess {
 public:
  explicit ConsumerProcess(Options options) {
    std::array<int, 2> ends{};
    expect(::pipe(ends.data()) == 0, "a pipe");
    options.listen = "127.0.0.1:0";
    pid_ = forkToRun([&] {
      const auto system = must(System::start(options));
      system->expose(system->spawn<Consumer>("consumer"));
      const std::string own = system->address();
      expect(::write(ends[1], own.data(), own.size()) > 0, "to pass the address on");
      for (;;) ::pause();
    });
    ::close(ends[1]);
    std::array<char, 64> text{};
    const ssize_t size = ::read(ends[0], text.data(), text.size());
    ::close(ends[0]);
    expect(size > 0, "the consumer's process to start");
    address_.assign(text.data(), static_cast<std::size_t>(size));
  }
  ConsumerProcess(const ConsumerProcess&) = delete;
  ConsumerProcess& operator=(const ConsumerProcess&) = delete;
  ~ConsumerProcess() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  const std::string& address() const { return address_; }

 private:
  pid_t pid_ = -1;
  std::string address_;
};

/// This process produces. It knows where the other is only after `connect`.
class TwoProcesses {
 public:
  explicit TwoProcesses(const std::string& directory, const std::string& certificates = {})
      : other_(nodeOptions("consumer", directory, certificates)),
        system_(must(System::start(nodeOptions("producer", directory, certificates)))),
        consumer_(system_->remote<Consumer>("consumer/consumer").withTimeout(patience)) {}

  System& system() const { return *system_; }
  const ActorRef<Consumer>& consumer() const { return consumer_; }
  void connect() const { must(system_->setPeer("consumer", other_.address())); }
  ActorRef<Producer> producer(const Job& job) const {
    return system_->spawn<Producer>("producer", consumer_, job).withTimeout(patience);
  }
  void expectStored(std::size_t count) const {
    expect(must(system_->blockOn(consumer_.ask<GetCount>())) == count,
           "each message to be stored once and in order");
  }

 private:
  ConsumerProcess other_;
  std::unique_ptr<System> system_;
  ActorRef<Consumer> consumer_;
};

Measure deliverAcross(const Job& job, const std::string& certificates = {}) {
  return [=](const std::string& directory) {
    const TwoProcesses pair(directory, certificates);
    pair.connect();
    pair.expectStored(0);
    const auto producer = pair.producer(job);
    must(pair.system().blockOn(producer.ask<Produce>(0U)));
    const auto start = Clock::now();
    must(pair.system().blockOn(producer.ask<Produce>(job.events)));
    const double rate = ratePerSecond(job.events, start);
    pair.expectStored(job.events);
    return Sample{.value = rate};
  };
}

Measure askAcross(std::size_t count) {
  return [=](const std::string& directory) {
    const TwoProcesses pair(directory);
    pair.connect();
    pair.expectStored(0);
    const auto ask = [&](std::size_t) { return pair.consumer().ask<GetCount>(); };
    return ClosedLoop(count, 1, ask).run(pair.system());
  };
}

/// The time includes connecting, as it would after an outage.
Measure drainBacklog(std::size_t count) {
  return [=](const std::string& directory) {
    std::promise<Result<void>> drained;
    const TwoProcesses pair(directory);
    System& system = pair.system();
    system.launch(pair.producer({.events = count, .width = count}).ask<Produce>(count),
                  [&](Result<void> outcome) { drained.set_value(std::move(outcome)); });
    auto outcome = drained.get_future();
    const auto stored = [&] {
      const Metrics metrics = system.metrics();
      return metrics.unsettledDeliveries == count && metrics.committedRecords >= count;
    };
    while (!stored()) {
      expect(outcome.wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout,
             "the backlog to build up");
    }
    const auto start = Clock::now();
    pair.connect();
    must(outcome.get());
    const double rate = ratePerSecond(count, start);
    pair.expectStored(count);
    return Sample{.value = rate};
  };
}

/// Empty if this build or this machine cannot use TLS.
std::string makeCertificates([[maybe_unused]] const std::string& directory) {
#ifdef PERDURE_MAKE_CERTIFICATES
  const pid_t child = forkToRun([&] {
    ::close(STDERR_FILENO);  // openssl reports its progress there
    ::execl(PERDURE_MAKE_CERTIFICATES, "make-certificates", directory.c_str(), "producer",
            "consumer", nullptr);
  });
  int status = 1;
  ::waitpid(child, &status, 0);
  if (status == 0) return directory;
#endif
  std::cerr << "remote-deliver/tls is left out: it needs a build with TLS, and openssl\n";
  return {};
}

void remoteDeliver(Bench& bench) {
  const Job job{.events = bench.scaled(1'000'000),
                .width = std::min<std::size_t>(10'000, bench.scaled(200'000))};
  const Measure local = [job](const std::string& directory) {
    return deliverAll({.journal = directory + "/journal"}, job);
  };
  bench.compare({.unit = "messages/s",
                 .ours = deliverAcross(job),
                 .baselines = {{"deliver, in one process", local}}});
  if (const std::string made = makeCertificates(bench.directory() + "/tls"); !made.empty()) {
    bench.compare({.variant = "tls",
                   .unit = "messages/s",
                   .ours = deliverAcross(job, made),
                   .baselines = {{"without TLS", deliverAcross(job)}}});
  }
  bench.compare(
      {.variant = "ask", .unit = "round trips/s", .ours = askAcross(bench.scaled(50'000))});
  const std::size_t backlog = std::min<std::size_t>(bench.scaled(100'000, 100), 100'000);
  bench.compare({.variant = "backlog",
                 .unit = "messages/s",
                 .ours = drainBacklog(backlog),
                 .baselines = {{"a hundredth of the backlog", drainBacklog(backlog / 100)}}});
}

const Benchmark remoteDeliverBenchmark("remote-deliver", "exactly once between two processes",
                                       remoteDeliver);

}  // namespace
}  // namespace perdure::bench
