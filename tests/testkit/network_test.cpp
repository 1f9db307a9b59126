#include <array>
#include <optional>
#include <string>

#include "perdure/runtime/listener.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/socket.hpp"
#include "perdure/testkit/detail/sim_world.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;

/// What a server has read from the first connection, and how that ended.
struct Heard {
  std::string bytes;
  std::optional<Result<void>> end;
};

Task<Result<void>> readAll(std::string address, Duration firstWait, std::string& bytes) {
  PERDURE_TRY(Listener listener, co_await listen(address));
  PERDURE_TRY(Socket socket, co_await listener.accept());
  co_await sleep(firstWait);
  std::array<char, 5000> buffer{};
  while (true) {
    PERDURE_TRY(const std::size_t size, co_await socket.read(buffer));
    if (size == 0) co_return {};
    bytes.append(buffer.data(), size);
  }
}

Task<void> hear(std::string address, Duration firstWait, Heard& heard) {
  heard.end = co_await readAll(address, firstWait, heard.bytes);
}

struct TwoHosts {
  explicit TwoHosts(std::uint64_t seed, Duration firstWait = {}, std::string at = "0.0.0.0:80")
      : world(seed) {
    server.addScheduler().spawn(hear(std::move(at), firstWait, heard));
    world.advance(1s);
  }

  Result<Socket> dial(std::string address = "server:80") {
    return world.blockOn(scheduler, connect(std::move(address)));
  }
  Result<void> write(Socket& socket, std::string_view bytes) {
    return world.blockOn(scheduler, socket.write(bytes));
  }
  Result<std::size_t> read(Socket& socket) { return world.blockOn(scheduler, socket.read(buffer)); }

  Heard heard;
  std::array<char, 10> buffer{};
  detail::SimWorld world;
  detail::SimHost& server = world.addHost("server");
  detail::SimHost& client = world.addHost("client");
  detail::Scheduler& scheduler = client.addScheduler();
};

TEST_CASE("simulated TCP carries every byte in order, through loss and small buffers") {
  TwoHosts hosts(GENERATE(range(0U, 20U)));
  hosts.world.network().weather.lossOneIn = 5;
  std::string bytes;
  for (int i = 0; i < 10'000; ++i) bytes += std::to_string(i);
  {
    Socket socket = must(hosts.dial());
    REQUIRE(hosts.write(socket, bytes));
  }
  REQUIRE(hosts.world.runUntil([&] { return hosts.heard.end.has_value(); }));
  CHECK(*hosts.heard.end);
  CHECK(hosts.heard.bytes == bytes);
}

TEST_CASE("a simulated sender waits while the receiver does not read") {
  TwoHosts hosts(1, 1min);
  Socket socket = must(hosts.dial());
  REQUIRE(hosts.write(socket, std::string(hosts.world.network().bufferSize, 'x')));
  CHECK(hosts.world.clock().now() < 1min);
  REQUIRE(hosts.write(socket, "x"));
  CHECK(hosts.world.clock().now() > 1min);
}

TEST_CASE("a simulated call fails where no host or no listener is") {
  TwoHosts hosts(1, {}, "localhost:80");
  CHECK(failsWith(hosts.dial("nobody:80"), ErrorCode::Unavailable, "no simulated node"));
  CHECK(failsWith(hosts.dial("10.9.9.9:80"), ErrorCode::Unavailable, "No route"));
  CHECK(failsWith(hosts.dial("server:81"), ErrorCode::Unavailable, "refused"));
  CHECK(failsWith(hosts.dial("server:80"), ErrorCode::Unavailable, "refused"));
  CHECK(hosts.world.blockOn(hosts.server.addScheduler(), connect("localhost:80")));
}

TEST_CASE("a partition delays bytes until it heals, or until TCP gives up") {
  TwoHosts hosts(2);
  Socket socket = must(hosts.dial());
  hosts.world.network().partition(hosts.server.id(), hosts.client.id());
  REQUIRE(hosts.write(socket, "late"));
  hosts.world.advance(1min);
  CHECK(hosts.heard.bytes.empty());
  SECTION("healed") {
    hosts.world.network().heal();
    hosts.world.advance(5s);
    CHECK(hosts.heard.bytes == "late");
  }
  SECTION("not healed") {
    CHECK_FALSE(hosts.dial());
    CHECK_FALSE(hosts.read(socket));
    CHECK(hosts.world.clock().now() > 15min);
    CHECK(hosts.world.clock().now() < 16min);
  }
}

TEST_CASE("a reset fails both ends, and a black hole tells neither") {
  TwoHosts hosts(3);
  Socket socket = must(hosts.dial());
  SECTION("reset") {
    hosts.world.network().resetAConnection();
    CHECK_FALSE(hosts.write(socket, "lost"));
    hosts.world.advance(1s);
    CHECK((hosts.heard.end && !*hosts.heard.end));
  }
  SECTION("black hole") {
    hosts.world.network().blackHoleAConnection();
    CHECK(hosts.write(socket, "lost"));
    hosts.world.advance(1h);
    CHECK_FALSE(hosts.heard.end);
  }
  CHECK(hosts.heard.bytes.empty());
}

TEST_CASE("peers see a killed host's reset at once, but a power cut only when they send") {
  TwoHosts hosts(4);
  Socket socket = must(hosts.dial());
  const bool silently = GENERATE(false, true);
  hosts.server.crash(silently);
  if (silently) {
    hosts.world.advance(1min);
    REQUIRE(hosts.write(socket, "anyone?"));
    hosts.world.advance(1min);
    hosts.server.addScheduler();
  }
  const Duration before = hosts.world.clock().now();
  CHECK_FALSE(hosts.read(socket));
  CHECK(hosts.world.clock().now() - before < 5s);
}

}  // namespace
}  // namespace perdure::test
