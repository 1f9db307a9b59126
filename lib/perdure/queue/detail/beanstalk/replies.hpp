#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/queue/detail/beanstalk/buffer_budget.hpp"
#include "perdure/queue/detail/engine.hpp"

namespace perdure::queue::detail::beanstalk {

/// One connection's replies, in order, from when they are decided until they may be sent.
class Replies {
 public:
  using Render = std::function<std::string(const Content&)>;

  /// So much is not charged to the budget.
  static constexpr std::size_t allowance = 4 << 10;

  explicit Replies(BufferBudget& budget) : charge_(budget) {}

  void add(std::string_view text);
  /// A reply of about `size` bytes that is made from the content of one job.
  void add(ContentBatch batch, std::size_t size, Render render);

  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }

  /// Removes the replies and gives their bytes, once all that they report is durable.
  Task<std::string> take(Engine& engine);
  /// The bytes that were taken have left.
  void sent() { setSize(0); }

 private:
  struct Unread {
    std::string textBefore;
    ContentBatch batch;
    Render render;
  };

  void setSize(std::size_t size);

  std::vector<Unread> unread_;
  std::string text_;
  std::size_t size_ = 0;
  BufferBudget::Charge charge_;
};

}  // namespace perdure::queue::detail::beanstalk
