#include "perdure/http/detail/client_connection.hpp"

#include <fmt/format.h>

#include "perdure/http/detail/syntax.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/offload.hpp"

namespace perdure::http::detail {
namespace {

constexpr std::size_t maxResponseHead = std::size_t{64} << 10;

Response responseOf(Message& message) {
  Response response(message.status, std::string(message.header("Content-Type").value_or("")),
                    std::move(message.body));
  for (const Message::Field& field : message.fields) {
    if (equalsIgnoringCase(message[field.name], "Content-Type")) continue;
    response.headers.emplace_back(message[field.name], message[field.value]);
  }
  return response;
}

}  // namespace

ClientConnection::ClientConnection(std::unique_ptr<ByteStream> stream, std::size_t maxBody)
    : stream_(std::move(stream)), reader_(maxResponseHead, maxBody) {}

Task<void> ClientConnection::readAll(std::shared_ptr<ClientConnection> self) {
  while (!self->closed_) {
    const Result<std::size_t> count = co_await self->stream_->read(roomIn(self->input_));
    if (!self->awaitingResponse_) break;  // it has closed, or has said something unasked
    if (!count || *count == 0) {
      if (count && !self->closed_ && self->headRead_ && self->reader_.endsAtClose()) {
        self->finish({});
      }
      break;
    }
    self->answered_ = true;
    self->input_.filled(*count);
    const Checked<bool> whole = self->parse();
    if (!whole) {
      self->finish(
          fail(ErrorCode::OutcomeUnknown, "its response is refused: " + whole.error().detail));
      break;
    }
    if (!*whole) continue;
    self->finish({});
    // A server that answers before it has the whole request may never read the rest.
    const bool early = self->writing_ && self->message_.status >= 300;
    if (early || !self->message_.keepAlive || !self->input_.bytes().empty()) break;
  }
  self->finish(fail(ErrorCode::OutcomeUnknown, "the connection ended before the response did"));
  self->close();
}

Checked<bool> ClientConnection::parse() {
  while (!headRead_) {
    Checked<bool> whole = reader_.readHead(input_);
    if (!whole || !*whole) return whole;
    headRead_ = message_.status >= 200;
    if (!headRead_) reader_.start(kind_, message_);  // such as 103 Early Hints
  }
  return reader_.readBody(input_);
}

void ClientConnection::finish(Result<void> outcome) {
  if (!std::exchange(awaitingResponse_, false)) return;
  outcome_ = std::move(outcome);
  finished_.wakeAll();
}

Task<Result<Response>> ClientConnection::exchange(std::string_view request, bool isHead) {
  /// Also if the caller is destroyed, no later request may get this one's response.
  struct CloseIfUnfinished {
    explicit CloseIfUnfinished(ClientConnection& used) : connection(used) {}
    ~CloseIfUnfinished() {
      if (connection.awaitingResponse_ || connection.writing_) connection.close();
    }
    ClientConnection& connection;
  };
  const CloseIfUnfinished guard(*this);
  cancelTimer();
  kind_ = isHead ? MessageReader::Kind::ResponseToHead : MessageReader::Kind::Response;
  reader_.start(kind_, message_);
  awaitingResponse_ = writing_ = true;
  headRead_ = answered_ = false;
  // If the write fails, the reading task still gets what the server said before it closed.
  const Result<void> written = co_await stream_->write(request);
  writing_ = !written;
  while (awaitingResponse_) {
    const bool woken = co_await finished_.wait("an HTTP response");
    if (!woken && awaitingResponse_) co_return fail(ErrorCode::Cancelled, Cancelled().what());
  }
  PERDURE_CHECK(outcome_);
  co_return responseOf(message_);
}

void ClientConnection::keepFor(Duration limit) { Scheduler::here().startTimer(*this, limit); }

void ClientConnection::close() {
  cancelTimer();
  if (!std::exchange(closed_, true)) stream_->shutdown();
}

std::shared_ptr<ClientConnection> ConnectionPool::takeIdle(const Url& url) {
  const auto found = idle_.find(url.origin());
  if (found == idle_.end()) return nullptr;
  for (Idle& idle = found->second; !idle.empty();) {
    std::shared_ptr<ClientConnection> connection = idle.back().lock();
    idle.pop_back();
    if (connection != nullptr && connection->isUsable()) return connection;
  }
  return nullptr;
}

void ConnectionPool::keep(const Url& url, const std::shared_ptr<ClientConnection>& connection,
                          const ClientOptions& options) {
  if (!connection->isUsable()) return;
  const auto hasEnded = [](const auto& each) { return each.expired(); };
  if (idle_.size() >= sweepAt_) {  // so that calling ever new servers takes no more memory
    std::erase_if(idle_,
                  [&](const auto& each) { return std::ranges::all_of(each.second, hasEnded); });
    sweepAt_ = 2 * idle_.size() + 16;
  }
  Idle& idle = idle_[url.origin()];
  if (idle.size() >= options.idleConnections) std::erase_if(idle, hasEnded);
  if (idle.size() >= options.idleConnections) return connection->close();
  idle.push_back(connection);
  connection->keepFor(options.idleTimeout);
}

Task<Result<std::shared_ptr<ClientConnection>>> ConnectionPool::dial(const Url& url,
                                                                     const ClientOptions& options) {
  if (url.tls && tls_ == nullptr) {
    const auto load = [&] { return webTlsStreams(options.tls, Side::Dialler); };
    PERDURE_TRY(auto loaded, co_await offload(load));
    if (tls_ == nullptr) tls_ = std::move(loaded);
  }
  const auto unreached = [](Error error) {
    if (error.code != ErrorCode::Cancelled) error.code = ErrorCode::Unavailable;
    return fail(std::move(error));
  };
  Result<Socket> socket = co_await connect(url.address());
  if (!socket) co_return unreached(std::move(socket).error());
  auto stream = (url.tls ? tls_ : plain_)->wrap(std::move(*socket), Side::Dialler);
  stream->expectHost(url.host);
  Result<void> opened = co_await stream->open();
  if (!opened) co_return unreached(std::move(opened).error());
  auto connection = std::make_shared<ClientConnection>(std::move(stream), options.maxBody);
  connection->keepFor(options.idleTimeout);
  Scheduler::here().spawn(ClientConnection::readAll(connection));
  co_return connection;
}

}  // namespace perdure::http::detail
