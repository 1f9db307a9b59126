#include "perdure/system/detail/inspection/inspector.hpp"

#include <string>
#include <utility>

#include "perdure/actor/actor.hpp"
#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/supervisor.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::detail::inspection {
namespace {

/// It answers in the background, so that requests wait neither for each other nor a shutdown for
/// them.
class Inspector final : public Actor<Inspecting> {
 public:
  template <class Request>
  Task<void> handle(Request request, Responder<ReplyOf<Request>> responder) {
    ++open_;
    background(serve(answer(Node::of(system()), std::move(request)), std::move(responder)));
    co_return;
  }

 private:
  template <class T>
  Task<Result<void>> serve(Task<Result<T>> answering, Responder<T> responder) {
    Result<T> result = co_await answering;
    responder.reply(std::move(result));
    Cell& cell = ActorAccess::cell(*this);
    if (--open_ == 0 && cell.lifecycle().isRunning()) Supervisor(cell).stop();
    co_return {};
  }

  std::size_t open_ = 0;
};

}  // namespace

Result<void> hostInspectors(Router& router) {
  return router.addKind(inspectorKind, detail::kindOf<Inspector>());
}

ActorRef<Inspecting> inspectorOf(const std::shared_ptr<Router>& router, std::uint32_t partition,
                                 std::uint32_t partitionCount) {
  invariant(partition < partitionCount, "only a partition that exists has an inspector");
  for (std::uint64_t id = 0;; ++id) {
    TargetPtr target = Target::make(router, {}, inspectorKind, std::to_string(id));
    if (target->hash() % partitionCount == partition)
      return RefAccess::make<Inspecting>(std::move(target));
  }
}

}  // namespace perdure::detail::inspection
