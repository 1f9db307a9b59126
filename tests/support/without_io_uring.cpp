// without-io-uring PROGRAM [ARGUMENT...] becomes PROGRAM, with io_uring refused as Docker does.
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "support/seccomp.hpp"

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: without-io-uring PROGRAM [ARGUMENT...]\n", stderr);
    return 2;
  }
  perdure::test::blockIoUring(EPERM);
  ::execv(argv[1], argv + 1);
  std::perror(argv[1]);
  return 127;
}
