// bank-node JOURNAL NAME LEASE_MS: hosts the accounts until a signal stops it.
#include <iostream>

#include "cluster/bank.hpp"

using namespace perdure;

namespace {

Task<Result<void>> serveAccounts(System& system) {
  system.host<test::bank::Account>("account");
  std::cout << "ready\n" << std::flush;
  co_await system.stopRequested();
  co_return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  Options options = test::bank::memberOptions(argv[1], argv[2]);
  options.listen = "127.0.0.1:0";
  options.cluster.lease = std::chrono::milliseconds(std::stoi(argv[3]));
  options.threads = 2;
  options.logLevel = LogLevel::Error;  // nobody reads its pipe meanwhile
  return run(std::move(options), serveAccounts) ? 0 : 1;
}
