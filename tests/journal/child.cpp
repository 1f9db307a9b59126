// The other process in tests of the LMDB journal: `journal_child ROLE DIRECTORY`.
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "perdure/journal/embedded/lmdb/store.hpp"

int main(int argc, char** argv) {
  namespace lmdb = perdure::detail::lmdb;
  if (argc != 3) return 2;
  const std::string_view role = argv[1];
  std::uint64_t capacity = std::uint64_t{1} << 20;
  if (role == "cramped") {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t most = pages * static_cast<rlim_t>(::getpagesize()) + (rlim_t{1} << 30);
    const rlimit limit{most, most};
    if (::setrlimit(RLIMIT_AS, &limit) != 0) return 2;
    capacity = std::uint64_t{8} << 30;
  }
  constexpr uid_t nobody = 65534;
  if (role == "unprivileged" && ::geteuid() == 0 && ::seteuid(nobody) != 0) return 2;

  const auto store =
      role == "reader" ? lmdb::openForReading(argv[2]) : lmdb::openForWriting(argv[2], capacity);
  if (role == "unprivileged" && ::seteuid(::getuid()) != 0) return 2;
  if (!store) {
    std::cout << toString(store.error()) << '\n';
    return 1;
  }
  const auto view = (*store)->beginRead();
  std::cout << "open" << std::endl;
  std::cin.get();
  return 0;
}
