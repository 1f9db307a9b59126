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
  detail::SimMachine& server = world.addMachine("server");
  detail::SimMachine& client = world.addMachine("client");
  detail::Scheduler& scheduler = client.addScheduler();
};

TEST_CASE("simulated TCP carries every byte in order, through loss and small buffers") {
  TwoHosts machines(GENERATE(range(0U, 20U)));
  machines.world.network().conditions.lossOneIn = 5;
  std::string bytes;
  for (int i = 0; i < 10'000; ++i) bytes += std::to_string(i);
  {
    Socket socket = must(machines.dial());
    REQUIRE(machines.write(socket, bytes));
  }
  REQUIRE(machines.world.runUntil([&] { return machines.heard.end.has_value(); }));
  CHECK(*machines.heard.end);
  CHECK(machines.heard.bytes == bytes);
}

TEST_CASE("a simulated sender waits while the receiver does not read") {
  TwoHosts machines(1, 1min);
  Socket socket = must(machines.dial());
  REQUIRE(machines.write(socket, std::string(machines.world.network().bufferSize, 'x')));
  CHECK(machines.world.clock().now() < 1min);
  REQUIRE(machines.write(socket, "x"));
  CHECK(machines.world.clock().now() > 1min);
}

TEST_CASE("a simulated call fails where no host or no listener is") {
  TwoHosts machines(1, {}, "localhost:80");
  CHECK(failsWith(machines.dial("nobody:80"), ErrorCode::Unavailable, "no simulated node"));
  CHECK(failsWith(machines.dial("10.9.9.9:80"), ErrorCode::Unavailable, "No route"));
  CHECK(failsWith(machines.dial("server:81"), ErrorCode::Unavailable, "refused"));
  CHECK(failsWith(machines.dial("server:80"), ErrorCode::Unavailable, "refused"));
  CHECK(machines.world.blockOn(machines.server.addScheduler(), connect("localhost:80")));
}

TEST_CASE("a partition delays bytes until it heals, or until TCP gives up") {
  TwoHosts machines(2);
  Socket socket = must(machines.dial());
  machines.world.network().partition(machines.server.id(), machines.client.id());
  REQUIRE(machines.write(socket, "late"));
  machines.world.advance(1min);
  CHECK(machines.heard.bytes.empty());
  SECTION("healed") {
    machines.world.network().heal();
    machines.world.advance(5s);
    CHECK(machines.heard.bytes == "late");
  }
  SECTION("not healed") {
    CHECK_FALSE(machines.dial());
    CHECK_FALSE(machines.read(socket));
    CHECK(machines.world.clock().now() > 15min);
    CHECK(machines.world.clock().now() < 16min);
  }
}

TEST_CASE("a reset fails both ends, and a black hole tells neither") {
  TwoHosts machines(3);
  Socket socket = must(machines.dial());
  SECTION("reset") {
    machines.world.network().resetAConnection();
    CHECK_FALSE(machines.write(socket, "lost"));
    machines.world.advance(1s);
    CHECK((machines.heard.end && !*machines.heard.end));
  }
  SECTION("black hole") {
    machines.world.network().blackHoleAConnection();
    CHECK(machines.write(socket, "lost"));
    machines.world.advance(1h);
    CHECK_FALSE(machines.heard.end);
  }
  CHECK(machines.heard.bytes.empty());
}

TEST_CASE("peers see a killed host's reset at once, but a power cut only when they send") {
  TwoHosts machines(4);
  Socket socket = must(machines.dial());
  const bool silently = GENERATE(false, true);
  machines.server.crash(silently);
  if (silently) {
    machines.world.advance(1min);
    REQUIRE(machines.write(socket, "anyone?"));
    machines.world.advance(1min);
    machines.server.addScheduler();
  }
  const Duration before = machines.world.clock().now();
  CHECK_FALSE(machines.read(socket));
  CHECK(machines.world.clock().now() - before < 5s);
}

}  // namespace
}  // namespace perdure::test
