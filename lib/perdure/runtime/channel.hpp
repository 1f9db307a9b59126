#pragma once

#include <concepts>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "perdure/core/result.hpp"
#include "perdure/runtime/detail/catch_up.hpp"
#include "perdure/runtime/detail/channel_core.hpp"
#include "perdure/runtime/moved.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// A bounded first-in, first-out queue in memory, for any number of senders and receivers on any
/// threads. Copies are handles to the same queue, which lives as long as a handle or a call does.
template <class T>
class Channel {
 public:
  /// With a capacity of 0, every call fails with `Invalid`.
  explicit Channel(std::size_t capacity) : queue_(std::make_shared<Queue>(capacity)) {}

  /// Waits for room. Fails with `Stopped` or `Cancelled`, and has then sent nothing.
  /// On g++ 12, an aggregate or a lambda that owns something must be named, or `moved(named)`.
  template <class Item = T>
    requires std::convertible_to<detail::Unwrapped<Item>, T>
  Task<Result<void>> send(Item&& item) const {
    detail::guardKept<Item>();
    return sendTo(queue_, detail::unwrap(std::forward<Item>(item)));
  }
  /// Never waits, and needs no scheduler, which is how a callback becomes awaitable.
  /// Fails with `Full` or `Stopped`.
  Result<void> trySend(T item) const { return queue_->trySend(std::addressof(item)); }
  /// Waits for an item. Fails with `Stopped` once the channel is closed and empty, or with
  /// `Cancelled`, and has then taken nothing.
  Task<Result<T>> receive() const { return receiveFrom(queue_); }
  /// Refuses waiting and later senders. Items already sent can still be received. From any thread.
  void close() const { queue_->close(); }

 private:
  using Core = detail::ChannelCore;

  class Queue final : public Core {
   public:
    using Core::Core;

   private:
    void put(void* item) override { items_.push_back(std::move(*static_cast<T*>(item))); }
    void take(void* into) override {
      static_cast<std::optional<T>*>(into)->emplace(std::move(items_.front()));
      items_.pop_front();
    }

    std::deque<T> items_;
  };

  static Task<Result<void>> sendTo(std::shared_ptr<Queue> queue, T item) {
    if (detail::isAhead()) co_await detail::catchUp();
    Core::Awaiter sent(*queue, Core::Sending, std::addressof(item));
    co_return co_await sent;
  }

  static Task<Result<T>> receiveFrom(std::shared_ptr<Queue> queue) {
    std::optional<T> item;
    Core::Awaiter received(*queue, Core::Receiving, &item);
    PERDURE_CHECK(co_await received);
    co_return Result<T>(tl::in_place, std::move(*item));
  }

  std::shared_ptr<Queue> queue_;
};

}  // namespace perdure

#pragma GCC visibility pop
