// Offloaded work may refer to its task's frame, yet the task can be cancelled or destroyed while a
// worker is about to start the work. So the two race to claim it. If the task wins, the work never
// runs. If the worker wins, it holds a mutex while the work runs, and destroying the task blocks on
// that mutex.
#include "perdure/runtime/offload.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "perdure/runtime/detail/catch_up.hpp"
#include "perdure/runtime/detail/offloaded.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {
namespace {

constinit thread_local const Platform* offloadedFrom = nullptr;

class OffloadWait final : public Wait {
 public:
  OffloadWait(Workers& workers, std::function<void()> work)
      : workers_(workers), work_(std::move(work)) {}

  ~OffloadWait() {
    shared_->listening = false;
    if (!shared_->claim()) {
      const std::lock_guard untilItReturns(shared_->running);
    }
  }

  bool await_ready() const { return current.fiber->cancelled(); }
  void await_suspend(std::coroutine_handle<> coroutine) {
    Scheduler& scheduler = Scheduler::here();
    platform_ = &scheduler.platform();
    workers_.post([this, shared = shared_, port = scheduler.port()] {
      {
        const std::lock_guard lock(shared->running);
        if (!shared->claim()) return;
        call();
      }
      port->post([this, shared] {
        if (shared->listening) wake();
      });
    });
    park(coroutine);
  }
  void await_resume() const {
    if (!called_) throw Cancelled();
    if (exception_) std::rethrow_exception(exception_);
  }
  std::string describe() const override { return "offloaded work"; }

 private:
  struct Shared {
    /// Either the worker gets the work, or the task takes it back.
    bool claim() { return !claimed.exchange(true); }

    std::atomic<bool> claimed = false;
    std::mutex running;
    bool listening = true;  // used on the scheduler only
  };

  void call() {
    called_ = true;
    const Platform* outer = std::exchange(offloadedFrom, platform_);
    try {
      work_();
    } catch (...) {
      exception_ = std::current_exception();
    }
    offloadedFrom = outer;
  }

  void interrupt() override {
    if (shared_->claim()) wake();
  }

  Workers& workers_;
  std::function<void()> work_;
  Platform* platform_ = nullptr;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::exception_ptr exception_;
  bool called_ = false;
};

}  // namespace

bool isOffloadedFrom(const Platform& platform) { return offloadedFrom == &platform; }

Task<void> runOffloaded(std::function<void()> work) {
  if (isAhead()) co_await catchUp();
  OffloadWait wait(Scheduler::here().platform().sharedWorkers(), std::move(work));
  co_await wait;
}

Task<void> runOnWorkers(Workers& workers, std::function<void()> work) {
  OffloadWait wait(workers, std::move(work));
  co_await wait;
}

}  // namespace perdure::detail
