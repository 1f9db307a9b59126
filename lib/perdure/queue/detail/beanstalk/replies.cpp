#include "perdure/queue/detail/beanstalk/replies.hpp"

#include <utility>

namespace perdure::queue::detail::beanstalk {

void Replies::setSize(std::size_t size) {
  size_ = size;
  charge_.set(size > allowance ? size : 0);
}

void Replies::add(std::string_view text) {
  text_ += text;
  setSize(size_ + text.size());
}

void Replies::add(ContentBatch batch, std::size_t size, Render render) {
  if (batch.complete()) return add(render(batch.contents().front()));
  unread_.push_back({std::exchange(text_, {}), std::move(batch), std::move(render)});
  setSize(size_ + size + sizeof(Unread));
}

Task<std::string> Replies::take(Engine& engine) {
  auto unread = std::exchange(unread_, {});
  auto textAfter = std::exchange(text_, {});
  co_await engine.context().durable();
  if (unread.empty()) co_return textAfter;
  std::string bytes;
  for (auto& reply : unread) {
    bytes += reply.textBefore;
    const auto read = co_await engine.contents().complete(reply.batch);
    const Content& content = reply.batch.contents().front();
    bytes += read && !reply.batch.lost(content.id) ? reply.render(content) : "INTERNAL_ERROR\r\n";
  }
  co_return std::move(bytes += textAfter);
}

}  // namespace perdure::queue::detail::beanstalk
