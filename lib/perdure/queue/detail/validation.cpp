#include "perdure/queue/detail/validation.hpp"

#include <fmt/format.h>

#include <limits>

#include "perdure/queue/detail/names.hpp"

namespace perdure::queue::detail {
namespace {

/// Beanstalk's limit, 136 years.
constexpr std::chrono::seconds longestDuration{std::numeric_limits<std::uint32_t>::max()};

Result<void> checkSize(std::size_t size, std::size_t limit, std::string_view what) {
  if (size <= limit) return {};
  return fail(ErrorCode::TooLarge,
              fmt::format("{} has {} bytes, and the limit is {}", what, size, limit));
}

Result<void> checkVisibility(Duration visibility) {
  if (visibility == Duration::zero())
    return fail(ErrorCode::Invalid, "a visibility timeout cannot be 0");
  return checkDuration(visibility, "a visibility timeout");
}

}  // namespace

Result<void> checkName(std::string_view queue) {
  if (isQueueName(queue)) return {};
  return fail(ErrorCode::Invalid,
              "a queue's name is 1 to 200 ASCII letters, digits or characters of -+/;.$_() and "
              "does not begin with a hyphen");
}

Result<void> checkDuration(Duration duration, std::string_view what) {
  if (duration >= Duration::zero() && duration <= longestDuration) return {};
  return fail(ErrorCode::Invalid, fmt::format("{} cannot be negative or over 136 years", what));
}

Result<void> checkCount(std::size_t count) {
  if (count <= maxBatch) return {};
  return fail(ErrorCode::TooLarge,
              fmt::format("a request names {} messages, and the limit is {}", count, maxBatch));
}

Result<void> check(const Message& message) {
  return checkSize(message.body.size(), maxBodySize, "a message's body")
      .and_then([&] { return checkSize(message.key.size(), maxKeySize, "a message's key"); })
      .and_then([&] { return checkDuration(message.delay, "a delay"); });
}

Result<void> check(const Send& request) {
  if (request.messages.empty()) return fail(ErrorCode::Invalid, "a Send has no messages");
  std::size_t bytes = 0;
  for (const auto& message : request.messages) {
    if (auto checked = check(message); !checked) return checked;
    bytes += message.body.size() + message.key.size();
  }
  return checkName(request.queue)
      .and_then([&] { return checkCount(request.messages.size()); })
      .and_then([&] { return checkSize(bytes, maxSendBytes, "a Send"); });
}

Result<void> check(const Receive& request) {
  if (request.limit == 0) return fail(ErrorCode::Invalid, "a Receive asks for no messages");
  return checkName(request.queue)
      .and_then([&] { return checkDuration(request.wait, "a wait"); })
      .and_then([&] {
        return request.visibility ? checkVisibility(*request.visibility) : Result<void>();
      });
}

Result<void> check(const BrokerOptions& options) {
  for (const auto& entry : options.queues) {
    if (auto named = checkName(entry.first); !named) return named;
    if (auto timed = checkVisibility(entry.second.visibility); !timed) return timed;
  }
  return checkVisibility(options.defaults.visibility).and_then([&] {
    return checkSize(options.beanstalk.maxJobSize, maxBodySize, "the largest beanstalk job");
  });
}

}  // namespace perdure::queue::detail
