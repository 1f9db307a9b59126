// Peers that do not answer.
#include <linux/filter.h>
#include <poll.h>

#include <array>

#include "perdure/runtime/detail/native_driver.hpp"
#include "runtime/rig.hpp"

namespace perdure::test {
namespace {

/// A real driver, for which every name has the addresses 127.0.0.1 and then 127.0.0.2.
class TwoAddressDriver final : public detail::Driver {
 public:
  Resolver resolver() override {
    return [](const std::string&) -> Result<std::vector<detail::Endpoint>> {
      return std::vector<detail::Endpoint>{{.ip = {127, 0, 0, 1}}, {.ip = {127, 0, 0, 2}}};
    };
  }
  void poll() override { real_->poll(); }
  void wait(std::optional<Duration> limit) override { real_->wait(limit); }
  std::function<void()> waker() override { return real_->waker(); }
  detail::Opened listen(const detail::Endpoint& local) override { return real_->listen(local); }
  detail::Opened open(const detail::Endpoint& peer) override { return real_->open(peer); }
  void start(detail::Operation& operation) override { real_->start(operation); }
  void cancel(detail::Operation& operation) override { real_->cancel(operation); }
  void cancelNow(detail::Operation& operation) override { real_->cancelNow(operation); }

 private:
  std::unique_ptr<Driver> real_ =
      must(detail::makeNativePlatform(IoBackend::Automatic, nullptr)->makeDriver());
};

/// A listener on 127.0.0.1 with room for one connection that it has not accepted.
struct NarrowListener {
  NarrowListener() {
    detail::SocketAddress address(detail::Endpoint{.ip = {127, 0, 0, 1}});
    REQUIRE(bind(fd.get(), address.get(), address.size) == 0);
    REQUIRE(::listen(fd.get(), 0) == 0);
    REQUIRE(getsockname(fd.get(), address.get(), &address.size) == 0);
    port = ":" + std::to_string(address.endpoint().port);
  }

  /// While this connection waits, the kernel ignores further ones.
  Socket fill(Rig& rig) const {
    Socket waiting = must(rig.run(connect("127.0.0.1" + port)));
    pollfd queued{fd.get(), POLLIN, 0};
    REQUIRE(::poll(&queued, 1, -1) == 1);
    return waiting;
  }

  detail::UniqueFd fd{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string port;
};

TEST_CASE("an address that does not answer holds up no other address of its name", "[threaded]") {
  Rig rig(std::make_unique<TwoAddressDriver>());
  const NarrowListener silent;
  const Socket filler = silent.fill(rig);
  const Listener second = must(rig.run(listen("127.0.0.2" + silent.port)));
  const Socket socket = must(rig.run(timeout(60s, connect("twice" + silent.port, forEver))));
  CHECK(socket.peerAddress() == second.address());
}

TEST_CASE("an address that answers late still wins if the others fail", "[threaded]") {
  Rig rig(std::make_unique<TwoAddressDriver>());
  const NarrowListener slow;
  const Socket filler = slow.fill(rig);
  // Holds the port of the second address, and refuses connections to it.
  const detail::UniqueFd refusing(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  detail::SocketAddress second(must(detail::parseAddress("127.0.0.2" + slow.port)).value());
  REQUIRE(bind(refusing.get(), second.get(), second.size) == 0);

  Started connecting(connect("twice" + slow.port, forEver));
  rig.run(sleep(400ms));
  CHECK_FALSE(connecting.done());
  const detail::UniqueFd accepted(accept4(slow.fd.get(), nullptr, nullptr, SOCK_CLOEXEC));
  CHECK(must(connecting.finish()).peerAddress() == "127.0.0.1" + slow.port);
}

TEST_CASE("a connect that gets no answer ends at its limit, or when it is cancelled") {
  Rig rig;
  const NarrowListener silent;
  const Socket filler = silent.fill(rig);
  const std::string address = "127.0.0.1" + silent.port;
  CHECK(failsWith(rig.run(timeout(60s, connect(address, 20ms))), ErrorCode::Unavailable,
                  address + ": Connection timed out"));
  CHECK(failsWith(rig.run(timeout(20ms, connect(address, forEver))), ErrorCode::TimedOut));
}

TEST_CASE("keepalive ends a connection whose peer has vanished, and keeps an idle one") {
  Rig rig;
  auto [idle, alive] = connectPair(rig);
  must(idle.keepAlive(1s));
  const NarrowListener listener;
  Socket abandoned = listener.fill(rig);
  must(abandoned.keepAlive(1s));
  const detail::UniqueFd vanished(accept4(listener.fd.get(), nullptr, nullptr, SOCK_CLOEXEC));
  sock_filter dropAll = BPF_STMT(BPF_RET | BPF_K, 0);
  const sock_fprog program{1, &dropAll};
  REQUIRE(setsockopt(vanished.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0);

  if (GENERATE(false, true)) must(rig.run(abandoned.write("never acknowledged")));
  std::array<char, 1> byte{};
  CHECK(failsWith(rig.run(timeout(60s, abandoned.read(byte))), ErrorCode::Unavailable,
                  "Connection timed out"));
  must(rig.run(alive.write("x")));
  CHECK(must(rig.run(idle.read(byte))) == 1);
  CHECK(failsWith(idle.keepAlive(0s), ErrorCode::Invalid, "1 second"));
}

}  // namespace
}  // namespace perdure::test
