// The lambdas of docs/runtime.md.
#include "perdure/perdure.hpp"

namespace runtime_page {

using namespace perdure;

// NOLINTBEGIN(cppcoreguidelines-avoid-capturing-lambda-coroutines): the group keeps the lambda
void greet(TaskGroup& group, Socket socket) {
  group.spawn([socket = std::move(socket)]() mutable -> Task<Result<void>> {
    co_return co_await socket.writeFrame("hello");
  });
}
// NOLINTEND(cppcoreguidelines-avoid-capturing-lambda-coroutines)

}  // namespace runtime_page
