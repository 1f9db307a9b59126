#include "perdure/http/detail/output.hpp"

#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::http::detail {

Task<Result<void>> Output::run() {
  for (bool good = true; good && !(closed_ && pending_.empty());) {
    if (pending_.empty()) {
      good = co_await work_.wait("a response to send");
      continue;
    }
    pending_.swap(sending_);
    for (std::size_t done = 0; good && done < sending_.size(); done += piece) {
      perdure::detail::Scheduler::here().startTimer(*this, timeout_);
      const Result<void> written =
          co_await stream_.write(std::string_view(sending_).substr(done, piece));
      good = written.has_value();
    }
    cancelTimer();
    sending_.clear();
    if (sending_.capacity() > piece) sending_.shrink_to_fit();
    sent_.wakeAll();
  }
  closed_ = ended_ = true;
  stream_.shutdown();
  sent_.wakeAll();
  co_return {};
}

Task<void> Output::flush() {
  while (!ended_ && !(pending_.empty() && sending_.empty())) {
    const bool woken = co_await sent_.wait("a client to read");
    if (!woken) co_return;
  }
}

void Output::close() {
  closed_ = true;
  work_.wakeOne();
}

}  // namespace perdure::http::detail
