#include "perdure/persistence/detail/state_workers.hpp"

#include <utility>

#include "perdure/core/detail/probe.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/runtime/detail/offloaded.hpp"

namespace perdure::detail {
namespace {

/// With more than one, a huge state does not hold up the merely large ones.
constexpr unsigned threadsPerShard = 4;

}  // namespace

PausedEncoding::PausedEncoding(DurableCell& cell, std::string& out)
    : cell_(cell), encode_([type = cell.stateType().snapshot, state = cell.state(), &out] {
        type->encode(state, out);
      }) {
  cell.durableShard().stateWorkers().add(*this);
  cell.snapshotter().setEncoding(true);
}

PausedEncoding::~PausedEncoding() {
  cell_.snapshotter().setEncoding(false);
  cell_.advance();
}

void PausedEncoding::finish() {
  const std::lock_guard lock(mutex_);
  try {
    if (const auto encode = std::exchange(encode_, nullptr)) encode();
  } catch (...) {
    exception_ = std::current_exception();
  }
}

void PausedEncoding::rethrow() const {
  if (exception_) std::rethrow_exception(exception_);
}

bool PausedEncoding::covers(const Fiber& fiber) const {
  const auto* handling = static_cast<const Handling*>(fiber.scope());
  return handling != nullptr && handling->cell == &cell_ && &fiber != own_;
}

Task<void> StateWorkers::run(std::size_t bytes, std::function<void()> work) {
  if (bytes <= largeStateBytes) co_return work();
  probe<"snapshots: a worker thread takes on a large state">();
  auto running = runOnWorkers(workers(), std::move(work));
  co_await running;
}

void StateWorkers::destroy(std::shared_ptr<void> state) {
  workers().post([state = std::move(state)]() mutable { state.reset(); });
}

void StateWorkers::finishEncoding(const DurableCell& cell) {
  for (auto* each = encodings_.front(); each != nullptr; each = encodings_.after(*each)) {
    if (&each->cell() == &cell) each->finish();
  }
}

Workers& StateWorkers::workers() {
  if (workers_ == nullptr) workers_ = platform_.makeWorkers("perdure-state", threadsPerShard);
  return *workers_;
}

}  // namespace perdure::detail
