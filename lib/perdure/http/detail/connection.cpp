#include "perdure/http/detail/connection.hpp"

#include "perdure/core/detail/probe.hpp"
#include "perdure/http/detail/problems.hpp"
#include "perdure/http/detail/syntax.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/runtime.hpp"

namespace perdure::http::detail {
namespace {

using namespace std::chrono_literals;

/// A connection that has waited for less may have a request on its way.
constexpr Duration leastIdleToEvict = 1s;
/// The same when the server stops.
constexpr Duration idleWhileDraining = 100ms;
/// How long a refused client may go on sending, and how long it may pause in that.
constexpr Duration longestLinger = 2s;
constexpr Duration lingerPause = 250ms;
constexpr Duration eventHeartbeat = 15s;
constexpr std::size_t largestKeptBody = std::size_t{16} << 10;

Duration coarseNow() { return Scheduler::here().platform().coarseMonotonic(); }

bool hasBody(const Response& response) { return response.status != 204 && response.status != 304; }

}  // namespace

void Connections::drain() {
  draining_ = true;
  drainBegun_.wakeAll();
  for (Connection* each = waiting_.front(); each != nullptr; each = waiting_.after(*each)) {
    if (each->phase_ != Connection::Phase::Head) each->enter(each->phase_, idleWhileDraining);
  }
}

bool Connections::closeLongestIdle() {
  Connection* longest = waiting_.front();
  if (longest == nullptr || coarseNow() - longest->waitingSince_ < leastIdleToEvict) {
    return false;
  }
  probe<"http: an idle connection makes room for a new one">();
  longest->expired();
  return true;
}

std::string_view Connections::date() {
  const auto now =
      std::chrono::floor<std::chrono::seconds>(Scheduler::here().platform().wallClock());
  if (std::exchange(dateSecond_, now) != now) date_ = httpDate(now);
  return date_;
}

Connection::Connection(Service& service, Connections& all, std::unique_ptr<ByteStream> stream)
    : service_(service),
      limits_(service.options().limits),
      all_(all),
      stream_(std::move(stream)),
      reader_(limits_.head, limits_.body),
      output_(*stream_, limits_.writeTimeout),
      request_(service.system(), stream_->socket().peerAddress()),
      message_(Service::messageOf(request_)) {
  ++service_.metrics().connections;
}

Connection::~Connection() {
  releaseBody();
  --service_.metrics().connections;
}

Task<Result<void>> Connection::run(std::unique_ptr<Connection> self, bool admitted) {
  self->enter(Phase::New, admitted ? self->limits_.headTimeout : longestLinger);
  const Result<void> opened = co_await self->stream_->open();
  if (!opened) {
    self->service_.system().log(LogLevel::Debug,
                                self->request_.peerAddress() + ": " + opened.error().message);
    co_return {};
  }
  TaskGroup sender;
  sender.spawn(self->output_.run());
  try {
    if (admitted) {
      co_await self->serveRequests();
    } else {
      co_await self->turnAway(Refusal(503, "the server has its limit of connections"));
    }
  } catch (...) {  // such as for a header that is too long to write; the other connections go on
    self->service_.system().log(LogLevel::Warning,
                                "an HTTP connection failed: " + describe(std::current_exception()));
  }
  self->enter(Phase::Busy, {});
  self->releaseBody();
  self->output_.close();
  [[maybe_unused]] const Result<void> sent = co_await sender.join();
  co_return {};
}

void Connection::enter(Phase phase, Duration limit) {
  phase_ = phase;
  if (phase == Phase::Body || phase == Phase::Busy) {
    ListHook<Connections>::unlink();
  } else if (!ListHook<Connections>::linked()) {
    all_.waiting_.pushBack(*this);
    waitingSince_ = coarseNow();
  }
  if (phase == Phase::Busy) return cancelTimer();
  const bool hurried = all_.draining_ && (phase == Phase::New || phase == Phase::Idle);
  Scheduler::here().startTimer(*this, hurried ? idleWhileDraining : limit);
}

void Connection::awaitHead() {
  if (!input_.bytes().empty()) {
    if (phase_ != Phase::Head) enter(Phase::Head, limits_.headTimeout);
  } else if (phase_ == Phase::Busy) {
    enter(Phase::Idle, limits_.idleTimeout);
  }
}

void Connection::expired() {
  if (phase_ == Phase::Head || phase_ == Phase::Body) {
    Response late = problem(408, "the request came too slowly");
    send(late, false);
  }
  enter(Phase::Busy, {});
  output_.close();
  if (!stream_->isOpen()) stream_->shutdown();
}

Task<bool> Connection::receive() {
  const Result<std::size_t> count = co_await stream_->read(roomIn(input_));
  if (!count || *count == 0 || output_.closed()) co_return false;
  input_.filled(*count);
  co_return true;
}

Task<void> Connection::serveRequests() {
  for (bool goesOn = true; goesOn && !output_.closed();) {
    reader_.start(MessageReader::Kind::Request, message_);
    Checked<bool> whole = reader_.readHead(input_);
    while (whole && !*whole) {
      awaitHead();
      const bool received = co_await receive();
      if (!received) co_return;
      whole = reader_.readHead(input_);
    }
    if (!whole) co_return co_await turnAway(std::move(whole).error());
    enter(Phase::Busy, {});
    goesOn = co_await answer();
    releaseBody();
    if (output_.isFull()) co_await output_.flush();
    goesOn = goesOn && !current.fiber->cancelled();
  }
}

Task<bool> Connection::answer() {
  const bool timed = service_.options().metrics;
  Platform& platform = Scheduler::here().platform();
  const Duration began = timed ? platform.monotonic() : Duration();

  Service::Admission admission = service_.admit(request_);
  if (service_.asksHook(admission)) co_await service_.authorise(request_, admission);
  std::optional<Response>& response = admission.response;
  if (!response && !reader_.done()) {
    response = co_await readBody();
    if (!response && !reader_.done()) co_return false;
  } else if (!reader_.done()) {
    // If the body of a refused request is here already, the connection can go on after it.
    [[maybe_unused]] const Checked<bool> passed = reader_.readBody(input_);
  }
  if (!response) response = co_await service_.respond(request_, admission.route->route);

  if (!admission.listedOrigin.empty()) {
    response->headers.emplace_back("Access-Control-Allow-Origin", admission.listedOrigin);
    response->headers.emplace_back("Access-Control-Expose-Headers", "*");
    response->headers.emplace_back("Vary", "Origin");
  }
  const Headers& common = service_.options().headers;
  response->headers.insert(response->headers.end(), common.begin(), common.end());
  if (timed) {
    service_.metrics().record(admission.route, response->status, platform.monotonic() - began);
  }
  const bool keepAlive =
      message_.keepAlive && reader_.done() && !all_.draining_ && !response->producer;
  const bool bodyFollows = send(*response, keepAlive);
  if (bodyFollows && response->producer) {
    co_await streamBody(*response);
  } else if (!keepAlive && (!reader_.done() || !input_.bytes().empty())) {
    co_await linger();
  }
  co_return keepAlive;
}

/// Gives the response if the body is refused. Otherwise it has been read, unless the client went.
Task<std::optional<Response>> Connection::readBody() {
  const std::optional<std::string_view> expectation = message_.header("Expect");
  if (expectation && !equalsIgnoringCase(*expectation, "100-continue")) {
    co_return problem(417, "the only expectation that is supported is 100-continue");
  }
  if (expectation && message_.isHttp11) writeResponseHead(output_.buffer(), Response(100), {});
  while (true) {
    const Checked<bool> whole = reader_.readBody(input_);
    if (!whole || !chargeBody()) {
      enter(Phase::Busy, {});
      if (!whole) co_return problemOf(whole.error());
      co_return problem(503, "the server holds its limit of request bodies; try again later");
    }
    if (*whole) break;
    if (phase_ != Phase::Body) enter(Phase::Body, limits_.bodyTimeout);
    const bool received = co_await receive();
    if (!received) break;
  }
  enter(Phase::Busy, {});
  co_return std::nullopt;
}

bool Connection::chargeBody() {
  std::size_t& total = service_.metrics().bodyBytes;
  total += message_.body.size() - charged_;
  charged_ = message_.body.size();
  if (total <= limits_.allBodies) return true;
  releaseBody();
  return false;
}

void Connection::releaseBody() {
  service_.metrics().bodyBytes -= std::exchange(charged_, 0);
  if (message_.body.capacity() > largestKeptBody) std::string().swap(message_.body);
}

/// Gives whether the response has a body, which is sent too unless it is streamed.
bool Connection::send(Response& response, bool keepAlive) {
  Framing framing{.length = std::nullopt, .date = all_.date()};
  if (hasBody(response) && !response.producer) framing.length = response.body.size();
  framing.chunked = hasBody(response) && response.producer && message_.isHttp11;
  if (!keepAlive) {
    framing.connection = Framing::Connection::Close;
  } else if (!message_.isHttp11) {
    framing.connection = Framing::Connection::KeepAlive;
  }
  std::string& out = output_.buffer();
  writeResponseHead(out, response, framing);
  const bool bodyFollows = hasBody(response) && request_.method() != "HEAD";
  if (bodyFollows && !response.producer) out += response.body;
  return bodyFollows;
}

Task<void> Connection::turnAway(Refusal refusal) {
  enter(Phase::Busy, {});
  if (service_.options().metrics) service_.metrics().record(nullptr, refusal.status, {});
  Response response = problemOf(refusal);
  send(response, false);
  co_await linger();
}

// Closing a socket that has unread input resets it, and the client would lose the response.
Task<void> Connection::linger() {
  releaseBody();
  const Duration until = coarseNow() + longestLinger;
  while (coarseNow() < until) {
    input_.consume(input_.bytes().size());
    const Result<bool> received = co_await timeout(lingerPause, receive());
    if (!received || !*received) co_return;
  }
}

Task<void> Connection::discardInput() {
  for (bool received = true; received;) {
    input_.consume(input_.bytes().size());
    received = co_await receive();
  }
}

Task<void> Connection::streamBody(Response& response) {
  bool complete = false;
  try {
    if (response.contentType == eventStreamType) {
      const auto first = co_await whenAny(produce(response), discardInput(), keepEventsAlive(),
                                          untilEventsMustEnd());
      complete = first.index() == 0 ? std::get<0>(first) : first.index() == 3;
    } else {
      const auto first = co_await whenAny(produce(response), discardInput());
      complete = first.index() == 0 && std::get<0>(first);
    }
  } catch (...) {
    logFailure(request_, errorOf(std::current_exception()));
  }
  if (complete && message_.isHttp11) writeChunk(output_.buffer(), {});
}

Task<bool> Connection::produce(Response& response) {
  const Result<void> produced = co_await response.producer(*this);
  if (!produced) logFailure(request_, produced.error());
  co_return produced.has_value();
}

Task<void> Connection::keepEventsAlive() {
  for (Result<void> written; written;) {
    co_await sleep(eventHeartbeat);
    written = co_await write(":\n\n");
  }
}

Task<void> Connection::untilEventsMustEnd() {
  if (!all_.draining_) co_await all_.drainBegun_.wait("the server to stop");
}

Task<Result<void>> Connection::write(std::string bytes) {
  if (output_.isFull()) co_await output_.flush();
  if (current.fiber->cancelled()) co_return fail(ErrorCode::Cancelled, Cancelled().what());
  if (output_.closed()) co_return fail(ErrorCode::Unavailable, "the client has gone");
  if (!message_.isHttp11) {
    output_.buffer() += bytes;
  } else if (!bytes.empty()) {
    writeChunk(output_.buffer(), bytes);
  }
  co_return {};
}

}  // namespace perdure::http::detail
