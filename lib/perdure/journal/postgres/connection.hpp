// One session with the server. Everything blocks, and failures are thrown as StoreFailure.
#pragma once

#include <chrono>
#include <concepts>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "perdure/journal/detail/store_failure.hpp"
#include "perdure/journal/postgres/address.hpp"
#include "perdure/journal/postgres/values.hpp"

struct pg_conn;

namespace perdure::detail::pg {

/// A statement that is known when the library is compiled, and so holds nothing of a user's.
struct Sql {
  consteval Sql(const char* literal) : text(literal) {}  // NOLINT(google-explicit-constructor)
  const char* text;
};

class Connection {
 public:
  enum class Access : std::uint8_t { ReadOnly, ReadWrite };
  /// Whether an earlier connection has shown that no pool on the way shares sessions. Behind a
  /// pool, the check takes a second session for a moment.
  enum class Route : std::uint8_t { Unchecked, Checked };

  /// Unqualified names are then those of the address's schema. `address` outlives it.
  Connection(const DatabaseAddress& address, Access access, Route route = Route::Unchecked);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  const DatabaseAddress& address() const { return address_; }
  /// False once it is lost, or in a state that is not known.
  bool usable() const;
  /// Whether a Transaction is open on it, whatever the server has made of that.
  bool inTransaction() const { return inTransaction_; }
  /// Gives the connection up as lost if its server was read-only when it last answered.
  void requireWritable();
  /// For how long the server may stay silent; at first, the address's `answerTimeout`.
  void setAnswerTimeout(std::optional<std::chrono::seconds> timeout) { answerTimeout_ = timeout; }

  /// Prepares `sql` when it is first used.
  Rows query(Sql sql, std::initializer_list<Value> parameters = {});
  /// For a user's statement, which is not prepared. Its parameters and its rows are text, and a
  /// null pointer is null.
  Rows queryInText(const std::string& sql, std::span<const char* const> parameters);
  /// Any number of statements without parameters.
  void execute(Sql sql);
  /// For a statement that takes no parameters: the server quotes `name` in place of its %I.
  void executeFormatted(Sql sql, std::string_view name);
  /// `sql` is a binary COPY FROM STDIN.
  void copy(Sql sql, const CopyRows& rows);

  /// For a session that listens: what to poll, and the payloads that have arrived.
  int socket() const;
  std::vector<std::string> takeNotifications();

  /// Throws `problem`, naming the journal.
  [[noreturn]] void refuse(ErrorCode code, std::string_view problem) const;

 private:
  friend class Transaction;
  struct Finish {
    void operator()(pg_conn* session) const;
  };

  /// Takes `session` over, and changes nothing in it.
  Connection(const DatabaseAddress& address, pg_conn* session);
  std::string backend();
  void requireOwnSession(Access access);

  void sent(int succeeded);
  void consumeInput();
  template <std::predicate Done>
  void awaitSocket(short events, Done done);
  Rows collect();
  [[noreturn]] void lost(std::string_view why);

  const DatabaseAddress& address_;
  std::unique_ptr<pg_conn, Finish> session_;
  std::optional<std::chrono::seconds> answerTimeout_;
  std::unordered_map<const char*, std::string> prepared_;
  std::string warning_;
  bool lost_ = false;
  bool inTransaction_ = false;
};

/// Rolls back unless it is committed.
class Transaction {
 public:
  explicit Transaction(Connection& connection, Sql begin = "begin");
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  /// Any failure is OutcomeUnknown, and leaves the connection unusable.
  void commit();

 private:
  Connection& connection_;
  bool open_ = true;
};

/// For reads of several statements that must see one state.
inline constexpr Sql beginReading = "begin isolation level repeatable read, read only";

/// Where failures turn into values.
template <class F>
Result<std::invoke_result_t<F&>> attempt(F work) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const StoreFailure& failure) {
    return fail(failure.error());
  }
}

}  // namespace perdure::detail::pg
