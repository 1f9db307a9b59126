#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <future>
#include <memory>
#include <random>

#include "perdure/runtime/detail/io_wait.hpp"
#include "perdure/runtime/detail/native_driver.hpp"
#include "perdure/runtime/detail/read_buffer.hpp"
#include "runtime/rig.hpp"

namespace perdure::test {
namespace {

using namespace std::string_literals;

// More than the kernel's buffers hold.
constexpr std::size_t flood = std::size_t{32} << 20;

std::string portOf(const Listener& listener) {
  return listener.address().substr(listener.address().rfind(':'));
}

Task<Result<std::size_t>> countUntilEnd(Socket& socket) {
  std::string buffer(std::size_t{1} << 16, '\0');
  for (std::size_t total = 0;;) {
    PERDURE_TRY(const std::size_t count, co_await socket.read(buffer));
    if (count == 0) co_return total;
    total += count;
  }
}

TEST_CASE("bytes cross a connection by IPv4, IPv6 or name, up to its end", "[threaded]") {
  Rig rig;
  const std::string host = GENERATE("127.0.0.1", "[::1]", "localhost");
  CAPTURE(host);
  auto listener = rig.run(listen(host + ":0"));
  if (!listener && host == "[::1]") {
    WARN("not tested: " << listener.error().message);
    return;
  }
  REQUIRE(listener.has_value());
  CHECK(listener->loopbackOnly());
  CHECK(portOf(*listener) != ":0");
  std::optional client(must(rig.run(connect(host + portOf(*listener)))));
  Socket server = must(rig.run(listener->accept()));
  CHECK(client->peerAddress() == listener->address());
  CHECK(server.peerAddress() != listener->address());
  must(rig.run(client->write("hello")));
  client.reset();
  std::array<char, 16> buffer{};
  CHECK(std::string(buffer.data(), must(rig.run(server.read(buffer)))) == "hello");
  CHECK(must(rig.run(server.read(buffer))) == 0);
}

TEST_CASE("only loopback addresses count as loopback") {
  for (const char* host : {"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"}) {
    CHECK(detail::parseNumericHost(host).value().loopback());
  }
  for (const char* host : {"0.0.0.0", "::", "192.0.2.127", "7f00::1", "::ffff:192.0.2.1"}) {
    CHECK_FALSE(detail::parseNumericHost(host).value().loopback());
  }
}

TEST_CASE("a malformed address is refused with the right form") {
  Rig rig;
  const std::string address =
      GENERATE(as<std::string>(), "", "127.0.0.1", ":80", "127.0.0.1:", "127.0.0.1:65536",
               "127.0.0.1:-1", "127.0.0.1:1x", "::1:80", "[::1]", "[]:80", "localhost\0x:80"s);
  CAPTURE(address);
  CHECK(failsWith(rig.run(listen(address)), ErrorCode::Invalid, "host:port"));
  CHECK(failsWith(rig.run(connect(address)), ErrorCode::Invalid, "host:port"));
}

TEST_CASE("a port is refused while in use, and free at once afterwards") {
  Rig rig;
  std::optional listener(must(rig.run(listen("127.0.0.1:0"))));
  const std::string address = listener->address();
  CHECK(failsWith(rig.run(listen(address)), ErrorCode::Unavailable,
                  address + ": Address already in use"));
  connectTo(rig, *listener);  // the accepted end closes first, and so lingers on the port
  listener.reset();
  CHECK(failsWith(rig.run(connect(address)), ErrorCode::Unavailable,
                  address + ": Connection refused"));
  CHECK(must(rig.run(listen(address))).address() == address);
}

TEST_CASE("both ends of a connection send without delay and close on exec") {
  Rig rig;
  detail::Driver& driver = rig.scheduler().driver();
  const auto listening = driver.listen(detail::parseNumericHost("127.0.0.1").value()).value();
  const auto dialling = driver.open(listening->endpoint()).value();
  const auto perform = [](detail::IoWait& wait) -> Task<int> { co_return co_await wait; };
  detail::IoWait dial(detail::Operation::Kind::Connect, dialling.get());
  detail::IoWait accept(detail::Operation::Kind::Accept, listening.get());
  REQUIRE(rig.run(perform(dial)) == 0);
  REQUIRE(rig.run(perform(accept)) == 0);
  for (const detail::Descriptor* end : {dialling.get(), accept.accepted.get()}) {
    const int fd = static_cast<const detail::NativeSocket*>(end)->fd();
    int on = 0;
    socklen_t size = sizeof on;
    REQUIRE(getsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, &size) == 0);
    CHECK(on != 0);
    CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
  }
}

Task<Result<void>> writeFrames(Socket& socket, const std::vector<std::string>& frames) {
  for (const std::string& frame : frames) PERDURE_CHECK(co_await socket.writeFrame(frame));
  co_return {};
}

Task<Result<void>> echoFrames(Socket socket) {
  while (true) {
    PERDURE_TRY(auto frame, co_await socket.readFrame(flood));
    if (!frame) co_return {};
    PERDURE_CHECK(co_await socket.writeFrame(std::move(*frame)));
  }
}

TEST_CASE("frames of any size come back whole while more are being written") {
  Rig rig;
  std::mt19937 random(1);
  std::vector<std::string> frames{"", std::string(flood / 4, 'x')};
  for (int count = 0; count < 300; ++count) {
    const auto bits = random() % 18;
    std::string& frame = frames.emplace_back(random() % (1U << bits), static_cast<char>(count));
    frame += std::to_string(count);
  }
  Connected pair = connectPair(rig);
  Started echo(echoFrames(std::move(pair.far)));
  Started writer(writeFrames(pair.near, frames));
  for (const std::string& frame : frames) {
    REQUIRE((must(rig.run(pair.near.readFrame(frame.size()))) == frame));
  }
  CHECK(writer.finish());
  pair.near.shutdown();
  CHECK(echo.finish());
}

TEST_CASE("a frame survives arriving byte by byte between timeouts") {
  Rig rig;
  Connected pair = connectPair(rig);
  for (const char byte : "\0\0\0\3ab"s) {
    must(rig.run(pair.near.write({&byte, 1})));
    CHECK(codeOf(rig.run(timeout(1ms, pair.far.readFrame(3)))) == ErrorCode::TimedOut);
  }
  must(rig.run(pair.near.write("crest")));
  CHECK(must(rig.run(pair.far.readFrame(3))) == "abc");
  pair.near.shutdown();
  CHECK(must(rig.run(countUntilEnd(pair.far))) == 4);
}

TEST_CASE("a frame over the limit is refused by its length, and one cut short is an error") {
  Rig rig;
  Connected pair = connectPair(rig);
  must(rig.run(pair.near.write("\xff\xff\xff\xff")));
  CHECK(failsWith(rig.run(pair.far.readFrame(100)), ErrorCode::TooLarge,
                  "4294967295 bytes, over the limit of 100"));
  pair.near.shutdown();
  CHECK(failsWith(rig.run(pair.far.readFrame(SIZE_MAX)), ErrorCode::Unavailable, "inside a frame"));
}

TEST_CASE("an announced length takes no memory until its bytes come") {
  detail::ReadBuffer buffer;
  for (std::size_t held = 0; held < 1'000'000; held = buffer.bytes().size()) {
    const std::size_t room = buffer.roomTowards(SIZE_MAX).size();
    REQUIRE(room <= std::max<std::size_t>(held, 16384));
    buffer.filled(room);
  }
}

TEST_CASE("a second reader, writer or acceptor is refused and disturbs nothing") {
  Rig rig;
  Listener listener = must(rig.run(listen("127.0.0.1:0")));
  Connected pair = connectTo(rig, listener);
  const std::string bytes(flood, 'x');
  Started reader(pair.near.readFrame(10));
  Started writer(pair.near.write(bytes));
  Started acceptor(listener.accept());
  rig.settle();
  std::array<char, 1> buffer{};
  CHECK(failsWith(rig.run(pair.near.read(buffer)), ErrorCode::Invalid, "already reading"));
  CHECK(failsWith(rig.run(pair.near.write("y")), ErrorCode::Invalid, "already writing"));
  CHECK(failsWith(rig.run(listener.accept()), ErrorCode::Invalid, "already accepting"));
  CHECK(codeOf(rig.run(pair.far.read({}))) == ErrorCode::Invalid);
  must(rig.run(pair.far.writeFrame("fine")));
  CHECK(must(reader.finish()) == "fine");
  Started drain(countUntilEnd(pair.far));
  CHECK(writer.finish());
  pair.near.shutdown();
  CHECK(must(drain.finish()) == flood);
}

TEST_CASE("shutting down or destroying a socket ends the calls in progress") {
  Rig rig;
  Connected pair = connectPair(rig);
  const std::string bytes(flood, 'x');
  Started reader(pair.near.readFrame(10));
  Started writer(pair.near.write(bytes));
  rig.settle();
  if (GENERATE(true, false)) {
    pair.near.shutdown();
  } else {
    const Socket gone = std::move(pair.near);
  }
  CHECK_FALSE(must(reader.finish()).has_value());
  CHECK(codeOf(writer.finish()) == ErrorCode::Unavailable);
}

TEST_CASE("destroying a listener ends the accept in progress") {
  Rig rig;
  std::optional listener(must(rig.run(listen("127.0.0.1:0"))));
  Started acceptor(listener->accept());
  if (GENERATE(true, false)) rig.settle();
  listener.reset();
  CHECK(codeOf(acceptor.finish()) == ErrorCode::Stopped);
}

TEST_CASE("writing to a peer that has gone is an error, not a signal") {
  Rig rig;
  Socket near = connectPair(rig).near;
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK(failsWith(rig.run(near.write(std::string(flood, 'x'))), ErrorCode::Unavailable,
                    "cannot write to " + near.peerAddress()));
  }
}

TEST_CASE("a write cancelled part of the way through ends the stream") {
  Rig rig;
  Connected pair = connectPair(rig);
  CHECK(codeOf(rig.run(timeout(1ms, pair.near.writeFrame(std::string(flood, 'x'))))) ==
        ErrorCode::TimedOut);
  CHECK(codeOf(rig.run(pair.near.writeFrame("next"))) == ErrorCode::Unavailable);
  CHECK(failsWith(rig.run(pair.far.readFrame(flood)), ErrorCode::Unavailable, "inside a frame"));
}

TEST_CASE("a read or accept that is cancelled after it has completed loses nothing") {
  Rig rig;
  Listener listener = must(rig.run(listen("127.0.0.1:0")));
  Connected pair = connectTo(rig, listener);
  std::array<char, 16> buffer{};
  Started reader(pair.far.read(buffer));
  Started acceptor(listener.accept());
  rig.settle();
  Socket late = [&] {
    Loop other;
    must(other.run(pair.near.write("kept")));
    return must(other.run(connect(listener.address())));
  }();
  while (reader.waitingFor() != nullptr || acceptor.waitingFor() != nullptr) {
    rig.scheduler().driver().wait(std::nullopt);
  }
  reader.cancel();
  acceptor.cancel();
  CHECK(codeOf(reader.finish()) == ErrorCode::Cancelled);
  CHECK(codeOf(acceptor.finish()) == ErrorCode::Cancelled);
  buffer = {};
  CHECK(std::string(buffer.data(), must(rig.run(pair.far.read(buffer)))) == "kept");
  Socket accepted = must(rig.run(listener.accept()));
  must(rig.run(late.writeFrame("too")));
  CHECK(must(rig.run(accepted.readFrame(3))) == "too");
}

TEST_CASE("bytes lost with a destroyed reader are an error, not a gap") {
  Rig rig;
  Connected pair = connectPair(rig);
  {
    Started reader(pair.far.readFrame(10));
    rig.settle();
    must(Loop().run(pair.near.writeFrame("lost")));
    while (reader.waitingFor() != nullptr) rig.scheduler().driver().wait(std::nullopt);
  }
  CHECK(failsWith(rig.run(pair.far.readFrame(10)), ErrorCode::Unavailable, "lost"));
}

TEST_CASE("a connect that gets no answer can be cancelled") {
  Rig rig;
  auto listening =
      rig.scheduler().driver().listen(detail::parseNumericHost("127.0.0.1").value()).value();
  REQUIRE(::listen(static_cast<detail::NativeSocket&>(*listening).fd(), 0) == 0);
  const std::string address = toString(listening->endpoint());
  const Socket fillsTheBacklog = must(rig.run(connect(address)));
  CHECK(codeOf(rig.run(timeout(5ms, connect(address)))) == ErrorCode::TimedOut);
}

TEST_CASE("accept outlasts a shortage of descriptors") {
  Rig rig;
  Listener listener = must(rig.run(listen("127.0.0.1:0")));
  Socket client = must(rig.run(connect(listener.address())));
  Started warmUp(timeout(0s, sleep(forEver)));  // UBSan needs a descriptor to learn a type
  (void)warmUp.finish();
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const rlimit none{0, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &none) == 0);
  Started acceptor(listener.accept());
  const auto refused = rig.run(connect(listener.address()));
  rig.run(sleep(5ms));
  REQUIRE(setrlimit(RLIMIT_NOFILE, &usual) == 0);
  CHECK_FALSE(acceptor.done());
  CHECK(failsWith(refused, ErrorCode::Unavailable, "Too many open files"));
  Socket server = must(acceptor.finish());
  must(rig.run(client.writeFrame("served")));
  CHECK(must(rig.run(server.readFrame(10))) == "served");
}

TEST_CASE("an idle socket can move to another scheduler", "[threaded]") {
  Rig rig;
  Connected pair = connectPair(rig);
  CHECK(codeOf(rig.run(timeout(1ms, pair.far.readFrame(10)))) == ErrorCode::TimedOut);
  auto echo = std::async(std::launch::async, [far = std::move(pair.far)]() mutable {
    return Loop().run(echoFrames(std::move(far)));
  });
  must(rig.run(pair.near.writeFrame("moved")));
  CHECK(must(rig.run(pair.near.readFrame(10))) == "moved");
  pair.near.shutdown();
  CHECK(echo.get());
}

TEST_CASE("a foreign descriptor can be awaited for as long as it has input") {
  Rig rig;
  for (int reuseOfTheNumbers = 0; reuseOfTheNumbers < 2; ++reuseOfTheNumbers) {
    std::array<int, 2> ends{};
    REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
    const detail::UniqueFd in(ends[0]);
    const detail::UniqueFd out(ends[1]);
    CHECK(codeOf(rig.run(timeout(1ms, detail::readable(in.get())))) == ErrorCode::TimedOut);
    Started waiting(detail::readable(in.get()));
    rig.settle();
    REQUIRE(::write(out.get(), "x", 1) == 1);
    CHECK(waiting.finish());
    CHECK(rig.run(detail::readable(in.get())));
  }
  CHECK(codeOf(rig.run(detail::readable(-1))) == ErrorCode::Unavailable);
}

}  // namespace
}  // namespace perdure::test
