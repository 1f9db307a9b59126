#include <csignal>

#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

TEST_CASE("the tutorial's orders outlive a killed shop and an absent warehouse") {
  const TempDir directory;
  const std::string listening = "listening on ";
  std::optional<Process> warehouse;
  const auto startWarehouse = [&](const std::string& address) {
    warehouse.emplace(std::vector<std::string>{WAREHOUSE, directory / "warehouse.db", address});
    return warehouse->readLine().value().substr(listening.size());
  };
  // Stopped, it keeps its port and answers nothing.
  const std::string address = startWarehouse("127.0.0.1:0");
  warehouse->pause();

  Process shop({SHOP, directory / "shop.db", address, "apple", "pear", "pear"});
  for (const char* line : {"order 1: apple", "order 2: pear", "order 3: pear"}) {
    REQUIRE(shop.readLine() == line);
  }
  shop.signal(SIGKILL);
  shop.wait();

  const auto again = runProgram({SHOP, directory / "shop.db", startWarehouse("127.0.0.1:0")});
  CHECK(again.status == 0);
  CHECK(again.output == "refund 1: out of pear\n");
  warehouse->signal(SIGTERM);
  const auto shipped = warehouse->wait();
  CHECK(shipped.status == 0);
  CHECK(shipped.output == "shipped apple, 2 left\nshipped pear, 0 left\n");
}

}  // namespace
}  // namespace perdure::test
