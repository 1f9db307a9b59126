// The server of docs/runtime.md.
#include <perdure/perdure.hpp>

using namespace perdure;
using namespace std::chrono_literals;

Task<Result<void>> echo(Socket socket) {
  while (true) {
    auto frame = co_await timeout(30s, socket.readFrame(1 << 20));
    if (!frame || !*frame) co_return {};  // an error here would cancel the other connections
    if (!co_await socket.writeFrame(std::move(**frame))) co_return {};
  }
}

Task<Result<void>> acceptAll(Listener& listener, TaskGroup& group) {
  while (true) {
    PERDURE_TRY(auto socket, co_await listener.accept());
    group.spawn(echo(std::move(socket)));
  }
}

Task<Result<void>> serve(System& system) {
  PERDURE_TRY(auto listener, co_await listen("127.0.0.1:7000"));
  TaskGroup group;
  group.spawn(acceptAll(listener, group));
  co_await system.stopRequested();
  group.cancel();
  co_return co_await group.join();
}

int main() { return run({}, serve) ? 0 : 1; }
