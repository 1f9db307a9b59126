// wrk drives both sides. Each server has one thread for HTTP, and shares the machine with wrk.
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <perdure/http/http.hpp>
#include <perdure/perdure.hpp>
#include <sstream>

#include "harness/bench.hpp"
#include "queue/servers.hpp"

namespace perdure::bench {
namespace {

constexpr std::size_t httpCounters = 10'000;

struct HttpIncrement {
  using Reply = std::uint64_t;
  std::uint64_t by = 0;
  PERDURE_RECORD("increment", by);
};
struct HttpTotal {
  using Reply = std::uint64_t;
  PERDURE_RECORD("total");
};
struct HttpCount {
  using Events = perdure::Events<HttpIncrement>;
  std::uint64_t count = 0;
  void apply(const HttpIncrement& event) { count += event.by; }
  PERDURE_RECORD("bench.httpCount", count);
};

class HttpCounter : public PersistentActor<HttpCount, Messages<HttpIncrement, HttpTotal>> {
 public:
  Task<std::uint64_t> handle(HttpIncrement increment) {
    co_await persist(increment);
    co_return state().count;
  }
  Task<std::uint64_t> handle(HttpTotal) { co_return state().count; }
};

constexpr std::string_view wrkReport = R"(
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("\nmeasured %d %d %d %d %d %d\n", summary.requests, summary.duration,
    e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50), latency:percentile(99), latency:percentile(99.9)))
end
)";

/// Each request has a key of its own, which is as long as a UUID and in no order.
constexpr std::string_view wrkIncrements = R"(
local sent = 0
function request()
  sent = sent + 1
  return string.format('POST /counter/%d/increment HTTP/1.1\r\nHost: localhost\r\n' ..
    'Idempotency-Key: "%08x-0000-4000-8000-%012x"\r\nContent-Type: application/json\r\n' ..
    'Content-Length: 8\r\n\r\n{"by":1}', math.random(counters), math.random(2^31 - 1), sent)
end
)";

struct HttpLoad {
  std::size_t requests = 0;
  Sample sample{};
};

HttpLoad runWrk(const std::string& directory, const std::string& url, int connections,
                std::size_t seconds, std::string_view script = {}) {
  const std::string scriptFile = directory + "/load.lua";
  std::ofstream(scriptFile) << "local counters = " << httpCounters << script << wrkReport;
  test::Process wrk({PERDURE_WRK, "--threads", "1", "--connections", std::to_string(connections),
                     "--duration", std::to_string(seconds), "--timeout", "30", "--script",
                     scriptFile, url});
  const auto outcome = wrk.wait(std::chrono::seconds(seconds + 60));
  const std::size_t report = outcome.output.find("\nmeasured ");
  expect(outcome.status == 0 && report != std::string::npos, "wrk to run: " + outcome.errors);
  HttpLoad load;
  std::string word;
  double micros = 0;
  std::size_t errors = 0;
  Percentiles& latency = load.sample.latency.emplace();
  std::istringstream(outcome.output.substr(report)) >> word >> load.requests >> micros >> errors >>
      latency.p50 >> latency.p99 >> latency.p999;
  expect(errors == 0 && load.requests != 0, "every request to succeed:\n" + outcome.output);
  load.sample.value = static_cast<double>(load.requests) / micros * 1e6;
  return load;
}

/// Gives the address.
std::string startHttp(System& system, http::Routes routes) {
  const http::ServerOptions options{.listen = "127.0.0.1:0"};
  const auto server =
      must(system.blockOn(http::Server::listen(system, options, std::move(routes))));
  system.launch(server.run(), [](const Result<void>&) {});
  return server.address();
}

Sample plainRoute(const std::string& directory, std::size_t seconds) {
  const auto system = must(System::start({}));
  http::Routes routes;
  routes.get("/hello", [](const http::Request&) { return http::text("hello\n"); });
  const std::string address = startHttp(*system, std::move(routes));
  return runWrk(directory, "http://" + address + "/hello", 64, seconds).sample;
}

Sample nginxReturn(const std::string& directory, std::size_t seconds) {
  const std::string address = test::unusedAddress();
  const std::string prefix = std::filesystem::absolute(directory);
  // Without a master, the process that is started is the one worker.
  std::ofstream(prefix + "/nginx.conf") << fmt::format(R"(
daemon off; master_process off; pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
  access_log off; server_tokens off; keepalive_requests 1000000000; default_type text/plain;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp;
  scgi_temp_path tmp;
  server {{ listen {}; location = /hello {{ return 200 "hello\n"; }} }}
}})",
                                                       address);
  const test::Process nginx({PERDURE_NGINX, "-p", prefix, "-c", "nginx.conf", "-e", "stderr"});
  test::awaitListening(nginx, address);
  return runWrk(directory, "http://" + address + "/hello", 64, seconds).sample;
}

Task<Result<std::uint64_t>> sumOfCounters(Entities<HttpCounter> counters) {
  std::uint64_t sum = 0;
  for (std::size_t id = 1; id <= httpCounters; ++id) {
    const ActorRef<HttpCounter> counter = counters[std::to_string(id)];
    PERDURE_TRY(const std::uint64_t count, co_await counter.ask<HttpTotal>());
    sum += count;
  }
  co_return sum;
}

Sample keyedIncrements(const std::string& directory, std::size_t seconds) {
  constexpr int connections = 256;
  const auto system = must(System::start({.journal = directory + "/journal"}));
  const auto counters = system->host<HttpCounter>("counter");
  http::Routes routes;
  routes.expose(system->entities<Messages<HttpIncrement>>("counter"));
  const std::string address = startHttp(*system, std::move(routes));
  const HttpLoad load = runWrk(directory, "http://" + address, connections, seconds, wrkIncrements);
  const std::uint64_t sum = must(system->blockOn(sumOfCounters(counters)));
  expect(sum >= load.requests && sum <= load.requests + connections,
         "one increment for each request");
  return load.sample;
}

void httpServer(Bench& bench) {
  if (std::string_view(PERDURE_WRK).empty()) return bench.reportMissing("wrk");
  const std::size_t seconds = bench.scaled(4);
  const Measure plain = [&](const std::string& directory) {
    return plainRoute(directory, seconds);
  };
  Measure nginx;
  if (!std::string_view(PERDURE_NGINX).empty()) {
    nginx = [&](const std::string& directory) { return nginxReturn(directory, seconds); };
  }
  bench.compare({.unit = "requests/s",
                 .ours = plain,
                 .baselines = {{"nginx, one worker, return 200", nginx, "nginx"}}});
  bench.compare(
      {.variant = "persist",
       .unit = "requests/s",
       .ours = [&](const std::string& directory) { return keyedIncrements(directory, seconds); },
       .baselines = {{"http", plain}}});
}

const Benchmark httpBenchmark("http", "a plain route, and keyed durable increments, under wrk",
                              httpServer);

}  // namespace
}  // namespace perdure::bench
