#include "perdure/journal/postgres/connection.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <cctype>
#include <new>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/journal/postgres/sqlstate.hpp"
#include "perdure/runtime/detail/unique_fd.hpp"

namespace perdure::detail::pg {
namespace {

using namespace std::string_view_literals;

constexpr int oldestServer = 140000;
constexpr int firstWithTransactionTimeout = 170000;
constexpr int roundsToFindPool = 4;
constexpr std::chrono::milliseconds longestEncryptedWait(100);
/// A COPY is flushed in pieces of this size. Larger ones take fewer system calls, and more copying
/// within libpq's buffer (`postgres`).
constexpr std::size_t copyPieceSize = std::size_t{64} << 10;
constexpr std::string_view copyHeader = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"sv;
constexpr std::string_view copyTrailer = "\377\377";

// Every statement is written for an index. Without these, a plan made while a table was empty
// would be kept while it grows.
constexpr Sql sessionSettings = R"(
    set enable_seqscan = off; set enable_bitmapscan = off; set jit = off;
    set plan_cache_mode = force_generic_plan; set max_parallel_workers_per_gather = 0;
    set default_transaction_isolation = 'read committed'; set client_min_messages = warning;
    set statement_timeout = 0; set idle_session_timeout = 0;
    set idle_in_transaction_session_timeout = 0; set lock_timeout = '10s')";

std::string oneLine(std::string_view text) {
  std::string line;
  for (const char each : text) {
    if (std::isspace(static_cast<unsigned char>(each)) == 0) {
      line += each;
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  if (line.ends_with(' ')) line.pop_back();
  return line;
}

std::string_view fieldOf(const PGresult* result, int field) {
  const char* value = PQresultErrorField(result, field);
  return value != nullptr ? value : "";
}

Error errorOf(const PGresult* result) {
  const std::string_view state = fieldOf(result, PG_DIAG_SQLSTATE);
  const std::string text = oneLine(state.empty() ? PQresultErrorMessage(result)
                                                 : fieldOf(result, PG_DIAG_MESSAGE_PRIMARY));
  return errorOfState(state, text);
}

PGconn* connectTo(const DatabaseAddress& address, Connection::Access access) {
  std::vector<const char*> keywords;
  std::vector<const char*> values;
  const auto set = [&](const char* keyword, const char* value) {
    keywords.push_back(keyword);
    values.push_back(value);
  };
  // The last value of a keyword counts, so the address can override these but not what follows.
  set("fallback_application_name", "perdure");
  set("connect_timeout", "5");
  set("keepalives_idle", "5");
  set("keepalives_interval", "2");
  set("tcp_user_timeout", "15000");
  for (const auto& [keyword, value] : address.settings) set(keyword.c_str(), value.c_str());
  set("client_encoding", "UTF8");
  if (access == Connection::Access::ReadWrite) set("target_session_attrs", "read-write");
  set(nullptr, nullptr);
  reserveStandardDescriptors();  // the program may have closed them since it started
  PGconn* session = PQconnectdbParams(keywords.data(), values.data(), 0);
  if (session == nullptr) throw std::bad_alloc();
  return session;
}

/// libpq gives the SQLSTATE of a failure to connect only within its message, and only if it was
/// asked to beforehand. So where a server has answered, this connects a second time.
std::string stateOfRefusal(PGconn* session) {
  if (std::string_view(PQerrorMessage(session)).find(":  ") == std::string_view::npos) return {};
  PQsetErrorVerbosity(session, PQERRORS_VERBOSE);
  PQreset(session);
  return std::string(stateInMessage(PQerrorMessage(session)));
}

void keepWarning(void* warning, const PGresult* notice) {
  *static_cast<std::string*>(warning) = errorOf(notice).message;
}

}  // namespace

Connection::Connection(const DatabaseAddress& address, Access access, Route route)
    : Connection(address, connectTo(address, access)) {
  // First, or the settings would stay in sessions that the pool gives to its other clients.
  if (route == Route::Unchecked) requireOwnSession(access);
  if (PQserverVersion(session_.get()) >= firstWithTransactionTimeout) {
    execute("set transaction_timeout = 0");
  }
  execute(sessionSettings);
  query("select set_config('search_path', quote_ident($1) || ', pg_temp', false)",
        {Text{address.schema}});
}

Connection::Connection(const DatabaseAddress& address, pg_conn* session)
    : address_(address), session_(session), answerTimeout_(address.answerTimeout) {
  if (PQstatus(session) != CONNECTION_OK) {
    const std::string why = oneLine(PQerrorMessage(session));
    // These are told apart without a second attempt, which might count against the user.
    if (PQconnectionNeedsPassword(session) != 0 ||
        why.find("authentication failed") != std::string::npos) {
      refuse(ErrorCode::Invalid, "the server refused the user or the password: " + why);
    }
    const Error error = errorOfState(stateOfRefusal(session), why);
    refuse(error.code, "could not connect: " + error.message);
  }
  if (PQserverVersion(session) < oldestServer) {
    refuse(ErrorCode::Invalid, "the server is too old: use PostgreSQL 14 or later");
  }
  PQsetNoticeReceiver(session, keepWarning, &warning_);
  if (PQsetnonblocking(session, 1) != 0) lost(PQerrorMessage(session));
}

/// Prepares nothing, since a prepared statement would stay behind in a shared session.
std::string Connection::backend() {
  sent(PQsendQuery(session_.get(), "select pg_backend_pid()"));
  return std::string(collect().front().bytes(0));
}

/// A pool in transaction mode shows itself by giving one client two backends, or two clients one.
void Connection::requireOwnSession(Access access) {
  const std::string own = backend();
  if (own == std::to_string(PQbackendPID(session_.get()))) return;  // a pool makes that number up
  Connection second(address_, connectTo(address_, access));
  const std::string other = second.backend();
  bool kept = own != other;
  for (int round = 0; kept && round < roundsToFindPool; ++round) {
    kept = second.backend() == other && backend() == own && backend() == own;
  }
  if (kept) return;
  refuse(ErrorCode::Invalid,
         "the address leads to a pool in transaction mode or statement mode, which shares "
         "sessions: connect directly, or give PgBouncer pool_mode = session");
}

void Connection::requireWritable() {
  // The server reports a change of either with its next answer.
  for (const char* name : {"default_transaction_read_only", "in_hot_standby"}) {
    const char* value = PQparameterStatus(session_.get(), name);
    if (value != nullptr && value == "on"sv) lost("the server has become read-only");
  }
}

Connection::~Connection() = default;

void Connection::Finish::operator()(pg_conn* session) const { PQfinish(session); }

bool Connection::usable() const { return !lost_ && PQstatus(session_.get()) == CONNECTION_OK; }

int Connection::socket() const { return PQsocket(session_.get()); }

void Connection::refuse(ErrorCode code, std::string_view problem) const {
  throw StoreFailure(code, fmt::format("{}: {}", address_.name, problem));
}

void Connection::lost(std::string_view why) {
  lost_ = true;
  refuse(ErrorCode::Unavailable, "the connection was lost: " + oneLine(why));
}

void Connection::consumeInput() {
  if (PQconsumeInput(session_.get()) == 0) lost(PQerrorMessage(session_.get()));
}

/// libpq may take only part of a TLS record from OpenSSL, and the socket does not show the rest.
/// The server's own records are too small for that, but a proxy's are not. So with encryption this
/// asks libpq again before it waits. That call may itself begin a record that has just arrived,
/// and libpq does not say whether it read anything, so it also asks again now and then.
template <std::predicate Done>
void Connection::awaitSocket(short events, Done done) {
  using std::chrono::milliseconds;
  const bool encrypted = PQsslInUse(session_.get()) != 0 || PQgssEncInUse(session_.get()) != 0;
  for (milliseconds silence{}; !done(); consumeInput()) {
    if (answerTimeout_ && silence >= *answerTimeout_) {
      lost(fmt::format("no answer for {} s", answerTimeout_->count()));
    }
    pollfd watched{.fd = socket(), .events = events, .revents = 0};
    if (watched.fd < 0) lost(PQerrorMessage(session_.get()));
    const milliseconds limit = encrypted ? std::min(silence, longestEncryptedWait)
                                         : answerTimeout_.value_or(std::chrono::hours(1));
    const int ready = ::poll(&watched, 1, static_cast<int>(limit.count()));
    if (ready > 0) silence = {};
    if (ready == 0) silence += std::max(limit, milliseconds(1));
  }
}

void Connection::sent(int succeeded) {
  if (succeeded != 1) lost(PQerrorMessage(session_.get()));
  // Input is read meanwhile, or a server that is blocked in sending would never read ours.
  awaitSocket(POLLIN | POLLOUT, [this] {
    const int left = PQflush(session_.get());
    if (left < 0) lost(PQerrorMessage(session_.get()));
    return left == 0;
  });
}

Rows Connection::collect() {
  Rows rows;
  std::optional<Error> error;
  for (;;) {
    awaitSocket(POLLIN, [this] { return PQisBusy(session_.get()) == 0; });
    PGresult* result = PQgetResult(session_.get());
    if (result == nullptr) break;
    rows = Rows(result);
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COPY_IN) break;
    if (status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) {
      lost_ = true;
      refuse(ErrorCode::Invalid, "a statement cannot copy to the client");
    }
    if (status != PGRES_FATAL_ERROR || error) continue;
    error = errorOf(result);
    // After a switchover the old primary keeps its sessions, and only a new one finds its
    // successor.
    if (fieldOf(result, PG_DIAG_SEVERITY_NONLOCALIZED) != "ERROR" ||
        fieldOf(result, PG_DIAG_SQLSTATE) == readOnlyState) {
      lost(error->message);
    }
  }
  if (error) refuse(error->code, error->message);
  return rows;
}

Rows Connection::query(Sql sql, std::initializer_list<Value> parameters) {
  std::vector<Oid> types;
  std::vector<const char*> values;
  std::vector<int> sizes;
  for (const Value& parameter : parameters) {
    const std::string_view bytes = parameter.bytes();
    types.push_back(parameter.type());
    values.push_back(bytes.empty() ? "" : bytes.data());  // a null pointer would be SQL's null
    sizes.push_back(static_cast<int>(bytes.size()));
  }
  const std::vector<int> binary(parameters.size(), 1);
  const auto count = static_cast<int>(parameters.size());

  auto statement = prepared_.find(sql.text);
  if (statement == prepared_.end()) {
    std::string name = fmt::format("perdure{}", prepared_.size());
    sent(PQsendPrepare(session_.get(), name.c_str(), sql.text, count, types.data()));
    collect();
    statement = prepared_.emplace(sql.text, std::move(name)).first;
  }
  sent(PQsendQueryPrepared(session_.get(), statement->second.c_str(), count, values.data(),
                           sizes.data(), binary.data(), 1));
  return collect();
}

Rows Connection::queryInText(const std::string& sql, std::span<const char* const> parameters) {
  sent(PQsendQueryParams(session_.get(), sql.c_str(), static_cast<int>(parameters.size()), nullptr,
                         parameters.data(), nullptr, nullptr, 0));
  return collect();
}

void Connection::execute(Sql sql) {
  sent(PQsendQuery(session_.get(), sql.text));
  collect();
}

void Connection::executeFormatted(Sql sql, std::string_view name) {
  const Rows rows = query("select format($1, $2)", {Text{sql.text}, Text{name}});
  sent(PQsendQuery(session_.get(), std::string(rows.front().bytes(0)).c_str()));
  collect();
}

void Connection::copy(Sql sql, const CopyRows& rows) {
  if (rows.bytes().empty()) return;
  execute(sql);
  const auto put = [&](std::string_view piece) {
    if (PQputCopyData(session_.get(), piece.data(), static_cast<int>(piece.size())) != 1) {
      lost(PQerrorMessage(session_.get()));
    }
  };
  put(copyHeader);
  std::string_view rest = rows.bytes();
  for (; rest.size() > copyPieceSize; rest.remove_prefix(copyPieceSize)) {
    put(rest.substr(0, copyPieceSize));
    sent(1);
  }
  put(rest);
  put(copyTrailer);
  // 0 says only that the end is queued and not yet flushed.
  sent(PQputCopyEnd(session_.get(), nullptr) >= 0 ? 1 : 0);
  collect();
}

std::vector<std::string> Connection::takeNotifications() {
  std::vector<std::string> payloads;
  // A read that leaves part of a TLS record behind has filled 8 KiB, which holds a notification.
  for (bool more = true; more;) {
    more = false;
    consumeInput();
    while (PGnotify* notification = PQnotifies(session_.get())) {
      payloads.emplace_back(notification->extra);
      PQfreemem(notification);
      more = true;
    }
  }
  return payloads;
}

Transaction::Transaction(Connection& connection, Sql begin) : connection_(connection) {
  // The server would only warn, and the inner commit would end the outer transaction.
  invariant(!connection.inTransaction_, "a session has one transaction at a time");
  connection.execute(begin);
  connection.inTransaction_ = true;
}

Transaction::~Transaction() {
  if (!open_) return;
  connection_.inTransaction_ = false;
  if (!connection_.usable()) return;
  if (!attempt([&] { connection_.execute("rollback"); })) connection_.lost_ = true;
}

void Transaction::commit() {
  open_ = connection_.inTransaction_ = false;
  connection_.warning_.clear();
  Result<void> outcome = attempt([&] { connection_.execute("commit"); });
  // A commit whose wait for a standby is cancelled reports success, with only a warning.
  if (outcome && !connection_.warning_.empty()) {
    outcome = fail(fmt::format("{}: {}", connection_.address_.name, connection_.warning_));
  }
  if (outcome) return;
  connection_.lost_ = true;
  throw StoreFailure(ErrorCode::OutcomeUnknown,
                     outcome.error().message + "; the commit may or may not be stored",
                     StoreFailure::Effect::Unknown);
}

}  // namespace perdure::detail::pg
