#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "perdure/runtime/detail/native_driver.hpp"
#include "runtime/rig.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

namespace fs = std::filesystem;

/// Bound, and not yet listening. Closing it leaves the file, as a killed process does.
detail::UniqueFd boundTo(const std::string& path) {
  detail::UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  detail::SocketAddress address(detail::Endpoint{.path = path});
  REQUIRE(bind(fd.get(), address.get(), address.size) == 0);
  return fd;
}

TEST_CASE("a unix socket carries bytes, is private, and goes with its listener") {
  Rig rig;
  const TempDir directory;
  const std::string path = directory / "with spaces:1";
  const mode_t mask = umask(0);
  auto listening = rig.run(listen("unix:" + path));
  umask(mask);
  std::optional listener(must(std::move(listening)));
  CHECK(listener->address() == "unix:" + path);
  CHECK(listener->loopbackOnly());
  CHECK(fs::status(path).permissions() == fs::perms(0600));
  must(listener->setMode(0660));
  CHECK(fs::status(path).permissions() == fs::perms(0660));

  auto [near, far] = connectTo(rig, *listener);
  CHECK(near.peerAddress() == listener->address());
  CHECK(far.peerAddress() == listener->address());
  CHECK(near.keepAlive(10s));
  Started reading(near.readFrame(100));
  rig.settle();
  must(rig.run(far.writeFrame("hello")));
  CHECK(must(reading.finish()) == "hello");

  listener.reset();
  CHECK_FALSE(fs::exists(path));
  CHECK(failsWith(rig.run(connect("unix:" + path)), ErrorCode::Unavailable, "No such file"));
}

TEST_CASE("listening replaces a dead socket's file, and nothing else") {
  Rig rig;
  const TempDir directory;
  const std::string path = directory / "socket";
  const auto listenThere = [&] { return rig.run(listen("unix:" + path)); };

  SECTION("a dead socket") {
    boundTo(path);
    Listener listener = must(listenThere());
    connectTo(rig, listener);
  }
  SECTION("a live one, which notices nothing") {
    Listener first = must(listenThere());
    Started accepting(first.accept());
    CHECK(failsWith(listenThere(), ErrorCode::Unavailable, "Address already in use"));
    CHECK_FALSE(accepting.done());
    const Socket caller = must(rig.run(connect(first.address())));
    CHECK(accepting.finish());
  }
  SECTION("one that is about to listen") {
    const auto starting = boundTo(path);
    CHECK(failsWith(listenThere(), ErrorCode::Unavailable, "Address already in use"));
  }
  SECTION("a plain file") {
    std::ofstream(path) << "precious";
    CHECK(failsWith(listenThere(), ErrorCode::Unavailable, "not a socket"));
    CHECK(fs::file_size(path) == 8);
  }
  SECTION("a link to a dead socket") {
    boundTo(directory / "dead");
    fs::create_symlink("dead", path);
    CHECK(failsWith(listenThere(), ErrorCode::Unavailable, "not a socket"));
    CHECK(fs::is_symlink(path));
  }
}

TEST_CASE("a listener that ends leaves the file of its successor") {
  Rig rig;
  const TempDir directory;
  const std::string path = directory / "socket";
  std::optional first(must(rig.run(listen("unix:" + path))));
  fs::remove(path);
  Listener second = must(rig.run(listen("unix:" + path)));
  first.reset();
  connectTo(rig, second);
  CHECK(fs::is_socket(path));
}

TEST_CASE("a unix address without a usable path is refused") {
  Rig rig;
  const TempDir directory;
  const std::string longest = (directory / std::string(200, 'x')).substr(0, 107);
  for (const std::string& path :
       {std::string(), directory / "", longest + 'x', directory / std::string("a\0b", 3)}) {
    CAPTURE(path);
    CHECK(failsWith(rig.run(listen("unix:" + path)), ErrorCode::Invalid, "1 to 107 bytes"));
    CHECK(failsWith(rig.run(connect("unix:" + path)), ErrorCode::Invalid, "1 to 107 bytes"));
  }
  CHECK(rig.run(listen("unix:" + longest)));
  CHECK(failsWith(rig.run(listen("unix:" + directory / "absent/socket")), ErrorCode::Unavailable,
                  "No such file"));
}

TEST_CASE("a connect waits for room in a unix socket's backlog") {
  Rig rig;
  const TempDir directory;
  const std::string address = "unix:" + directory / "socket";
  const auto server = boundTo(directory / "socket");
  REQUIRE(::listen(server.get(), 0) == 0);
  const Socket first = must(rig.run(connect(address)));
  CHECK(failsWith(rig.run(connect(address, 30ms)), ErrorCode::Unavailable, "timed out"));

  Started second(connect(address, forEver));
  rig.settle();
  CHECK_FALSE(second.done());
  const detail::UniqueFd accepted(accept4(server.get(), nullptr, nullptr, SOCK_CLOEXEC));
  CHECK(second.finish());
}

}  // namespace
}  // namespace perdure::test
