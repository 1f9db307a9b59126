#include "perdure/remote/detail/connection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/probe.hpp"
#include "perdure/runtime/when.hpp"

namespace perdure::detail {
namespace {

constexpr int beatsPerPatience = 4;
constexpr Duration shortestBeat = std::chrono::milliseconds(10);
/// A peer has to take this much within its patience to count as reading.
constexpr std::size_t writeSlice = std::size_t{256} << 10U;

/// A buffer that is kept saves allocations (`remote-deliver`), but one burst should not set its
/// size for good.
void shrinkAfterBurst(std::string& sent) {
  constexpr std::size_t mostSlack = 4;
  if (sent.capacity() > mostSlack * std::max(sent.size(), writeSlice)) std::string().swap(sent);
}

}  // namespace

Connection::Connection(std::unique_ptr<ByteStream> stream, Duration patience)
    : stream_(std::move(stream)), patience_(patience) {}

Task<Result<void>> Connection::receive() {
  PERDURE_TRY(const std::size_t count, co_await stream_->read(in_.room()));
  if (count == 0 && in_.pending().empty()) co_return fail(ErrorCode::Stopped, "the peer hung up");
  if (count == 0) co_return fail(ErrorCode::Unavailable, "the peer hung up in mid-frame");
  in_.arrived(count);
  silentFor_ = {};
  co_return {};
}

Task<Result<void>> Connection::send() {
  for (std::size_t done = 0; done < sending_.size(); done += writeSlice) {
    writing_ = true;
    countBuffers();
    PERDURE_CHECK(co_await stream_->write(std::string_view(sending_).substr(done, writeSlice)));
    writing_ = false;
    wrote_ = true;
    stuckFor_ = {};
  }
  shrinkAfterBurst(sending_);
  countBuffers();
  co_return {};
}

Task<Result<void>> Connection::flush() {
  out_.take(sending_);
  return send();
}

Task<Result<Hello>> Connection::receiveHello() {
  for (HelloReader reader;;) {
    PERDURE_CHECK(co_await receive());
    PERDURE_TRY(auto hello, reader.read(in_));
    if (hello) co_return std::move(*hello);
  }
}

void Connection::begin(ConnectionHandler& handler, Duration peersPatience) {
  invariant(handler_ == nullptr, "a connection has one handler");
  handler_ = &handler;
  // The user's log sink hears of the connection before this, and may have called `setPeer`.
  if (closed()) return handler.ended(*why_);
  period_ = std::max(std::min(patience_, peersPatience) / beatsPerPatience, shortestBeat);
  scheduler_.startTimer(heartbeat_, period_);
}

Task<Error> Connection::run() {
  co_await whenAny(closeAfter(readLoop()), closeAfter(writeLoop()));
  close(Error(ErrorCode::Stopped, "this node is stopping"));
  co_return *why_;
}

Task<void> Connection::closeAfter(Task<Result<void>> loop) {
  Result<void> outcome;
  try {
    outcome = co_await loop;
  } catch (const std::bad_alloc&) {  // how much a connection needs is up to its peer
    outcome = fail(ErrorCode::Full, "this node is out of memory");
  }
  if (!outcome) close(outcome.error());
}

Task<Result<void>> Connection::readLoop() {
  while (!closed()) {
    PERDURE_TRY(const auto frame, in_.next(maxFrameSize));
    countBuffers();
    if (frame) {
      PERDURE_CHECK(handler_->received(*frame));
    } else {
      PERDURE_CHECK(co_await receive());
    }
  }
  co_return {};
}

Task<Result<void>> Connection::writeLoop() {
  while (!closed()) {
    if (backlog() != 0) {
      out_.take(sending_);
      handler_->drained();
      PERDURE_CHECK(co_await send());
    } else if (!co_await output_.wait("something to send")) {
      break;
    }
  }
  co_return {};
}

void Connection::close(Error why) {
  if (closed()) return;
  why_ = std::move(why);
  heartbeat_.cancelTimer();
  stream_->shutdown();
  wakeWriter();
  if (handler_ != nullptr) handler_->ended(*why_);
}

void Connection::onHeartbeat() {
  const auto late = [&](std::string_view what) {
    probe<"remote: a peer is silent or reads nothing for too long">();
    const std::chrono::duration<double> seconds = patience_;
    close(Error(ErrorCode::TimedOut,
                fmt::format("the peer has {} nothing for {} s", what, seconds.count())));
  };
  silentFor_ += period_;
  if (writing_) stuckFor_ += period_;
  if (silentFor_ > patience_) return late("said");
  if (stuckFor_ > patience_) return late("read");
  if (!std::exchange(wrote_, false) && !writing_) item();  // an empty frame
  scheduler_.startTimer(heartbeat_, period_);
}

}  // namespace perdure::detail
