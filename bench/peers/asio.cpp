#include "peers/asio.hpp"

#if __has_include(<boost/asio/co_spawn.hpp>)

// Boost 1.74 forgets <utility>, and does not know that clang has standard coroutines.
#include <utility>
#define BOOST_ASIO_HAS_CO_AWAIT 1
#define BOOST_ASIO_HAS_STD_COROUTINE 1

#include <array>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <vector>

namespace perdure::bench {
namespace {

namespace asio = boost::asio;
// Naming the executor spares Asio its type erasure.
using Executor = asio::io_context::executor_type;
using Coroutine = asio::awaitable<void, Executor>;
using Stream = asio::basic_stream_socket<asio::ip::tcp, Executor>;
using Alarm = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using Message = std::array<char, EchoJob::messageSize>;
constexpr asio::use_awaitable_t<Executor> awaited;

void start(asio::io_context& context, Coroutine coroutine) {
  asio::co_spawn(context.get_executor(), std::move(coroutine), [](const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
  });
}

Coroutine serve(Stream socket) {
  Message buffer{};
  boost::system::error_code ended;
  while (true) {
    const std::size_t size =
        co_await socket.async_read_some(asio::buffer(buffer), asio::redirect_error(awaited, ended));
    if (ended) co_return;
    co_await asio::async_write(socket, asio::buffer(buffer, size), awaited);
  }
}

Coroutine call(Stream socket, std::size_t trips, std::size_t& matched) {
  Message sent{};
  Message received{};
  for (std::size_t trip = 0; trip < trips; ++trip) {
    sent.fill(static_cast<char>(trip));
    co_await asio::async_write(socket, asio::buffer(sent), awaited);
    co_await asio::async_read(socket, asio::buffer(received), awaited);
    if (received == sent) ++matched;
  }
}

Sample measureEcho(const EchoJob& job) {
  asio::io_context context(BOOST_ASIO_CONCURRENCY_HINT_UNSAFE);
  asio::ip::tcp::acceptor acceptor(context, {asio::ip::address_v4::loopback(), 0});
  std::size_t matched = 0;
  for (std::size_t connection = 0; connection < job.connections; ++connection) {
    Stream client(context);
    Stream server(context);
    client.connect(acceptor.local_endpoint());
    acceptor.accept(server);
    for (Stream* end : {&client, &server}) end->set_option(asio::ip::tcp::no_delay(true));
    start(context, serve(std::move(server)));
    start(context, call(std::move(client), job.tripsEach, matched));
  }
  const auto began = Clock::now();
  context.run();
  expect(matched == job.connections * job.tripsEach, "every message to come back");
  return {.value = ratePerSecond(matched, began)};
}

Coroutine waitOn(Alarm& alarm, Clock::duration delay, std::size_t& fired, std::size_t& cancelled) {
  boost::system::error_code aborted;
  alarm.expires_after(delay);
  co_await alarm.async_wait(asio::redirect_error(awaited, aborted));
  ++(aborted ? cancelled : fired);
}

Coroutine waitOrCatch(Alarm& alarm, Clock::duration delay, std::size_t& cancelled) {
  alarm.expires_after(delay);
  try {
    co_await alarm.async_wait(awaited);
  } catch (const boost::system::system_error&) {
    ++cancelled;
  }
}

Sample measureTimers(const TimerJob& job) {
  asio::io_context context(BOOST_ASIO_CONCURRENCY_HINT_UNSAFE);
  std::vector<Alarm> alarms;
  alarms.reserve(job.timers);
  std::size_t fired = 0;
  std::size_t cancelled = 0;
  const auto began = Clock::now();
  for (std::size_t index = 0; index < job.timers; ++index) {
    Alarm& alarm = alarms.emplace_back(context.get_executor());
    start(context, job.cancelled && job.throws ? waitOrCatch(alarm, job.delay(index), cancelled)
                                               : waitOn(alarm, job.delay(index), fired, cancelled));
  }
  if (job.cancelled) {
    context.poll();
    for (Alarm& alarm : alarms) alarm.cancel();
  }
  context.run();
  expect((job.cancelled ? cancelled : fired) == job.timers, "every timer to end as planned");
  return {.value = ratePerSecond(job.timers, began)};
}

}  // namespace

Baseline asioEcho(const EchoJob& job) {
  return {"Asio", [job](const std::string&) { return measureEcho(job); }};
}

Baseline asioTimers(const TimerJob& job) {
  return {"Asio", [job](const std::string&) { return measureTimers(job); }};
}

}  // namespace perdure::bench

#else

namespace perdure::bench {

Baseline asioEcho(const EchoJob&) { return {.name = "Asio", .package = "libboost-dev"}; }
Baseline asioTimers(const TimerJob&) { return {.name = "Asio", .package = "libboost-dev"}; }

}  // namespace perdure::bench

#endif
