// The other process in tests of the LMDB journal: `journal_child ROLE DIRECTORY [CONDITION]`. It
// prints "open" and stays until its input ends, or prints why it cannot.
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>

#include "perdure/journal/embedded/lmdb/store.hpp"

namespace {

namespace lmdb = perdure::detail::lmdb;

constexpr std::uint64_t smallCapacity = std::uint64_t{1} << 20;

/// Ends the process, in words that make the test skip, if this machine does not allow `what`.
void need(bool allowed, const char* what) {
  if (allowed) return;
  std::cout << "cannot " << what << " here: " << std::strerror(errno) << std::endl;
  ::_exit(0);
}

void enterNamespaces(int kinds) {
  if (::unshare(kinds) == 0) return;
  const uid_t user = ::geteuid();
  const gid_t group = ::getegid();
  need(::unshare(CLONE_NEWUSER | kinds) == 0, "make a namespace");
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << "0 " << user << " 1";
  std::ofstream("/proc/self/gid_map") << "0 " << group << " 1";
}

/// No other process has these mounts, and they go with this one.
void enterOwnMounts() {
  enterNamespaces(CLONE_NEWNS);
  need(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0, "mount");
}

void mountReadOnly(const char* directory) {
  enterOwnMounts();
  constexpr unsigned long readOnly = MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV;
  need(::mount(directory, directory, nullptr, MS_BIND, nullptr) == 0 &&
           ::mount(nullptr, directory, nullptr, readOnly, nullptr) == 0,
       "mount");
}

/// Returns in a child, as the first process of a container.
void becomePidOne() {
  enterNamespaces(CLONE_NEWPID);
  const pid_t child = ::fork();
  need(child >= 0, "fork");
  if (child == 0) return;
  ::waitpid(child, nullptr, 0);
  ::_exit(0);
}

/// From then on the permissions of files bind root too.
void dropCapabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  need(::syscall(SYS_capset, &header, none.data()) == 0, "drop capabilities");
}

void limitAddressSpace() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t most = pages * static_cast<rlim_t>(::getpagesize()) + (rlim_t{1} << 30);
  const rlimit limit{most, most};
  need(::setrlimit(RLIMIT_AS, &limit) == 0, "limit the address space");
}

/// What a child does that keeps its inheritance until it is killed.
[[noreturn]] void linger() {
  for (int stream = 0; stream < 3; ++stream) ::close(stream);
  ::alarm(60);
  for (;;) ::pause();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::string_view role = argv[1];
  const char* directory = argv[2];
  const std::string_view condition = argc > 3 ? argv[3] : "";
  if (condition == "cramped") limitAddressSpace();
  if (condition == "unprivileged") dropCapabilities();
  if (condition == "read-only-mount") mountReadOnly(directory);
  if (condition == "pid-1") becomePidOne();

  if (role == "small-disk") {
    enterOwnMounts();
    need(::mount("tmpfs", directory, "tmpfs", 0, "size=96m") == 0, "mount");
    std::cout << "open" << std::endl;
    std::cin.get();
    return 0;
  }

  const std::uint64_t capacity = condition == "cramped" ? std::uint64_t{8} << 30 : smallCapacity;
  auto store = role == "reader" ? lmdb::openForReading(directory)
                                : lmdb::openForWriting(directory, capacity);
  if (store && condition == "reopens-beside-clone") {
    // As posix_spawn does, this runs none of the handlers of fork().
    const auto clone = static_cast<pid_t>(::syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    need(clone >= 0, "clone");
    if (clone == 0) linger();
    store->reset();
    store = lmdb::openForWriting(directory, capacity);
    ::kill(clone, SIGKILL);
  }
  const auto view = store.and_then([&](const auto& opened) {
    return perdure::detail::attempt(directory, [&] {
      opened->checkStructure();
      return opened->beginRead();
    });
  });
  if (!view) {
    std::cout << toString(view.error()) << std::endl;
    ::_exit(1);
  }
  std::cout << "open" << std::endl;
  if (condition == "forks" && ::fork() == 0) {
    std::cout << ::getpid() << std::endl;
    linger();
  }
  std::cin.get();
  // A leak checker would look for pid 1 in the /proc of another namespace.
  if (condition == "pid-1") ::_exit(0);
  return 0;
}
