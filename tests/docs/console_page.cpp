#include <perdure/perdure.hpp>

namespace console_page {

using namespace perdure;

int startWithConsole(const App& app) {
  return run({.journal = "shop.db", .admin = {.listen = "127.0.0.1:7070"}}, app) ? 0 : 1;
}

}  // namespace console_page
