// A Channel without its item type.
//
// A channel is two semaphores under one mutex: one counts room, and the other counts items. A
// permit that is released goes straight to the longest waiter, so that no newcomer overtakes that
// waiter.
//
// A waiter is handed only the permit, and moves the item itself once it runs on its own thread.
// Handing it the item would lose that if the task were cancelled or destroyed while its wake-up was
// on the way. A permit can simply be passed on to the next waiter.
#pragma once

#include <array>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "perdure/core/result.hpp"
#include "perdure/runtime/detail/fiber.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

class ChannelCore {
  class Waiter;

 public:
  enum Side : std::uint8_t { Sending, Receiving };

  /// One send or receive. `item` is what `put` or `take` gets.
  class Awaiter final : public Wait {
   public:
    Awaiter(ChannelCore& core, Side side, void* item) : core_(core), side_(side), item_(item) {}
    ~Awaiter();

    bool await_ready();
    void await_suspend(std::coroutine_handle<> coroutine) { park(coroutine); }
    Result<void> await_resume();
    std::string describe() const override;

   private:
    void interrupt() override { wake(); }

    ChannelCore& core_;
    Side side_;
    void* item_;
    std::shared_ptr<Waiter> waiter_;
    Result<void> outcome_;
  };

  explicit ChannelCore(std::size_t capacity);

  Result<void> trySend(void* item);
  void close();

 protected:
  ~ChannelCore();
  virtual void put(void* item) = 0;
  virtual void take(void* into) = 0;

 private:
  struct Semaphore {
    std::size_t permits = 0;
    List<Waiter, Waiter> waiting;
  };

  // These need the mutex.
  bool mustWait(Side side) const;
  Result<void> transferNow(Side side, void* item);
  Result<void> transfer(Side side, void* item);
  void release(Side side);

  std::mutex mutex_;
  std::array<Semaphore, 2> sides_;
  std::size_t capacity_;
  std::size_t size_ = 0;
  bool closed_ = false;  // once it is set, nobody waits and permits are ignored
};

}  // namespace perdure::detail

#pragma GCC visibility pop
