// Projections into a PostgreSQL database of the user's. See docs/projections.md.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/projection/projection.hpp"

#pragma GCC visibility push(default)

namespace perdure::projection {

/// A value for a statement's $1, $2 and so on. It is sent as text, apart from the statement.
class Parameter {
 public:
  // NOLINTBEGIN(google-explicit-constructor): they are written as arguments
  Parameter(std::nullopt_t) {}
  Parameter(std::string_view text) : text_(text) {}
  Parameter(const std::string& text) : text_(text) {}
  Parameter(const char* text) : text_(text) {}
  template <std::integral T>
  Parameter(T number) : text_(std::to_string(number)) {}
  Parameter(double number);
  /// For a `timestamptz`.
  Parameter(Timestamp time);
  template <class T>
  Parameter(const std::optional<T>& value)
      : text_(value ? Parameter(*value).text_ : std::nullopt) {}
  // NOLINTEND(google-explicit-constructor)

  const std::optional<std::string>& text() const { return text_; }

 private:
  std::optional<std::string> text_;
};

/// The open transaction of one batch, which also stores the projection's offset. It is used on a
/// worker thread, and its calls block. Do not end it with a statement of your own.
class Transaction {
 public:
  /// Each value as PostgreSQL prints it, or nothing for null.
  using Row = std::vector<std::optional<std::string>>;

  /// Runs one statement. It throws BadResult if that fails, which fails the event even if you catch
  /// it.
  template <class... A>
  std::vector<Row> execute(std::string_view statement, const A&... values) {
    const std::vector<Parameter> parameters{Parameter(values)...};
    return run(statement, parameters);
  }
  /// As `Build::generation`. Keep the rows of each generation apart.
  virtual std::uint64_t generation() const = 0;

 protected:
  ~Transaction() = default;
  virtual std::vector<Row> run(std::string_view statement, std::span<const Parameter> values) = 0;
};

struct Database {
  /// A postgresql:// URI. It need not be the journal's.
  std::string address;
  /// Runs once for each generation, before its first event. For creating tables.
  std::function<void(Transaction&)> onBuild{};
  /// Runs once when a rebuild has caught up, and no earlier generation writes after it. Switch your
  /// readers over here, and delete the old rows. Without it the projection cannot be rebuilt.
  std::function<void(Transaction&)> onRebuilt{};
};

namespace detail {

using RowWriter = std::function<void(Transaction&, const Feed&, std::size_t index)>;

/// Fills in the definition's sink, and starts it.
Result<Projection> startInPostgres(System& system, std::string_view name, std::string_view tag,
                                   const Options& options, Definition definition, Database database,
                                   RowWriter write);

}  // namespace detail

/// Calls `handler` for each event of `tag`, in a transaction that also stores the offset, so that
/// its statements take effect exactly once. The rest is as for `forEach`.
template <class... E, class F>
  requires std::is_void_v<std::invoke_result_t<const F&, Transaction&, const Stored<E...>&>>
Result<Projection> intoPostgres(System& system, std::string_view name, std::string_view tag,
                                Database database, F handler, const Options& options = {}) {
  detail::Definition definition;
  definition.makeFeed = detail::FeedOf<E...>::make;
  return detail::startInPostgres(
      system, name, tag, options, std::move(definition), std::move(database),
      [kept = std::make_shared<const F>(std::move(handler))](
          Transaction& transaction, const detail::Feed& feed, std::size_t index) {
        (*kept)(transaction, detail::FeedOf<E...>::eventIn(feed, index));
      });
}

}  // namespace perdure::projection

#pragma GCC visibility pop
