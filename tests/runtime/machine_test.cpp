// What the runtime shares with the rest of its process and its machine.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <array>
#include <fstream>
#include <latch>
#include <sstream>
#include <thread>

#include "perdure/runtime/detail/native_driver.hpp"
#include "runtime/rig.hpp"
#include "support/other_user.hpp"
#include "support/standard_descriptors.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

TEST_CASE("nothing of the runtime takes the place of a closed standard descriptor") {
  bool reserved = false;
  SECTION("closed before it starts") {
    const WithoutStandardDescriptors closed;
    const Rig rig;
    reserved = WithoutStandardDescriptors::reserved();
  }
  SECTION("closed before a connect") {
    Rig rig;
    const Listener listener = must(rig.run(listen("127.0.0.1:0")));
    const WithoutStandardDescriptors closed;
    const Socket socket = must(rig.run(connect(listener.address())));
    reserved = WithoutStandardDescriptors::reserved();
  }
  SECTION("closed before an accept") {
    Rig rig;
    Listener listener = must(rig.run(listen("127.0.0.1:0")));
    Socket caller = must(rig.run(connect(listener.address())));
    const WithoutStandardDescriptors closed;
    Socket socket = must(rig.run(listener.accept()));
    must(rig.run(caller.writeFrame("x")));
    reserved = must(rig.run(socket.readFrame(1))) == "x" && WithoutStandardDescriptors::reserved();
  }
  CHECK(reserved);
}

TEST_CASE("listening waits a moment for an address that is about to be free") {
  Rig rig;
  std::optional dying(must(rig.run(listen("127.0.0.1:0"))));
  Started listening(listen(dying->address()));
  rig.settle();
  CHECK_FALSE(listening.done());
  SECTION("it becomes free") {
    dying.reset();
    CHECK(listening.finish());
  }
  SECTION("the task is cancelled") {
    listening.cancel();
    CHECK(failsWith(listening.finish(), ErrorCode::Cancelled));
  }
}

unsigned threadsInIowait() {
  std::ifstream stat("/proc/stat");
  std::string word;
  while (stat >> word && word != "procs_blocked") {
  }
  unsigned count = 0;
  stat >> count;
  return count;
}

bool kernelIsAtLeast(std::pair<int, int> wanted) {
  utsname machine{};
  uname(&machine);
  std::pair<int, int> version;
  char dot = 0;
  std::istringstream(machine.release) >> version.first >> dot >> version.second;
  return version >= wanted;
}

bool threadSleeps(pid_t thread) {
  std::string line;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), line);
  return line.find(") S ") != std::string::npos;
}

TEST_CASE("idle rings do not count as waiting for a disk", "[threaded]") {
  if (!kernelIsAtLeast({6, 15}) || !detail::makeUringDriver()) {
    WARN("not tested: it needs io_uring and Linux 6.15");
    return;
  }
  // The kernel's count is for the whole machine, so these must outnumber its other waiters.
  constexpr unsigned rings = 32;
  const Channel<bool> end(1);
  std::array<pid_t, rings> ids{};
  std::latch started(rings);
  std::vector<std::jthread> threads;
  for (pid_t& id : ids) {
    threads.emplace_back([&started, &id, ending = end]() mutable {
      Rig rig(must(detail::makeUringDriver(8)));
      Listener listener = must(rig.run(listen("127.0.0.1:0")));
      const Started accepting(listener.accept());
      id = gettid();
      started.count_down();
      (void)rig.run(ending.receive());
    });
  }
  started.wait();
  while (!std::ranges::all_of(ids, threadSleeps)) std::this_thread::sleep_for(1ms);
  unsigned fewest = threadsInIowait();
  for (int look = 0; look < 500 && fewest >= rings; ++look) {
    std::this_thread::sleep_for(10ms);
    fewest = threadsInIowait();
  }
  Channel<bool>(end).close();
  CHECK(fewest < rings);
}

/// As systemd's RestrictAddressFamilies does, for the calling thread.
void forbidNetlink() {
  std::array<sock_filter, 6> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[0])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_NETLINK, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAFNOSUPPORT),
  }};
  const sock_fprog program{rules.size(), rules.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot set a seccomp filter");
  }
}

TEST_CASE("each end of a local connection knows the other's user", "[threaded]") {
  if (!canBeOtherUser()) return;
  const TempDir directory;
  REQUIRE(chmod(directory.path().c_str(), 0755) == 0);
  const std::string kind = GENERATE("127.0.0.1", "[::1]", "[::ffff:127.0.0.1]", "unix");
  const bool netlink = GENERATE(true, false);
  CAPTURE(kind, netlink);
  const auto userAt = [&](const Socket& socket) {
    return std::async(std::launch::async,
                      [&] {
                        if (!netlink) forbidNetlink();
                        return socket.peerUser();
                      })
        .get();
  };

  Rig rig;
  auto listener = rig.run(listen(kind + ":" + (kind == "unix" ? directory / "socket" : "0")));
  if (!listener && kind.starts_with('[')) {
    WARN("not tested: " << listener.error().message);
    return;
  }
  must(listener.value().setMode(0666));
  std::string address = listener->address();
  if (kind == "[::ffff:127.0.0.1]") address = "127.0.0.1" + address.substr(address.rfind(':'));
  std::optional caller(asOtherUser([&] { return must(Rig().run(connect(address))); }));
  const Socket accepted = must(rig.run(listener->accept()));
  CHECK(must(userAt(accepted)) == otherUser);
  CHECK(must(userAt(*caller)) == geteuid());

  // The kernel shows a TCP socket that was closed as root's.
  caller.reset();
  const Result<uid_t> afterwards = userAt(accepted);
  CHECK((afterwards ? *afterwards == otherUser : codeOf(afterwards) == ErrorCode::Stopped));
}

}  // namespace
}  // namespace perdure::test
