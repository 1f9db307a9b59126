// The sink whose offset lies in the user's database, in the table `perdure_projections`.
//
// Each transaction first locks its build's row, and goes on only if that has the offset which the
// sink expects. So a batch is stored once, even if the answer to its commit was lost, or a node
// that has lost the projection is still at work. The row of a build that a later one has replaced
// stays, marked as retired, for the same two reasons.
#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/detail/connection_string.hpp"
#include "perdure/journal/postgres/connection.hpp"
#include "perdure/projection/detail/follower.hpp"
#include "perdure/projection/postgres.hpp"
#include "perdure/runtime/offload.hpp"

namespace perdure::projection::detail {
namespace {

namespace pg = perdure::detail::pg;

struct Destination {
  std::string projection;
  pg::DatabaseAddress address;
  Database database;
  RowWriter write;
};

class OpenTransaction final : public Transaction {
 public:
  OpenTransaction(pg::Connection& connection, std::uint64_t generation)
      : connection_(connection), generation_(generation), transaction_(connection) {}

  std::uint64_t generation() const override { return generation_; }

  /// Throws BadResult if `work` throws, or if one of its statements fails.
  template <std::invocable<Transaction&> F>
  void call(const F& work) {
    try {
      work(*this);
    } catch (...) {
      if (!failure_) failure_ = errorOfHandler();
    }
    if (failure_) throw BadResult(*failure_);
  }
  void commit() { transaction_.commit(); }

 private:
  std::vector<Row> run(std::string_view statement, std::span<const Parameter> values) override {
    if (!failure_) {
      Result<std::vector<Row>> rows = pg::attempt([&] { return query(statement, values); });
      if (rows) return std::move(*rows);
      failure_ = std::move(rows).error();
    }
    throw BadResult(*failure_);
  }

  std::vector<Row> query(std::string_view statement, std::span<const Parameter> values) {
    std::vector<const char*> texts;
    for (const Parameter& value : values) {
      const std::optional<std::string>& text = value.text();
      if (text && text->find('\0') != std::string::npos) {
        connection_.refuse(ErrorCode::Invalid, "text for PostgreSQL cannot hold a zero byte");
      }
      texts.push_back(text ? text->c_str() : nullptr);
    }
    const pg::Rows found = connection_.queryInText(std::string(statement), texts);
    std::vector<Row> rows;
    for (const pg::Row each : found) {
      Row& row = rows.emplace_back(found.columns());
      for (int column = 0; column < found.columns(); ++column) {
        if (!each.isNull(column)) row[column].emplace(each.bytes(column));
      }
    }
    return rows;
  }

  pg::Connection& connection_;
  const std::uint64_t generation_;
  pg::Transaction transaction_;
  std::optional<Error> failure_;
};

class PostgresSink final : public Sink {
 public:
  PostgresSink(std::shared_ptr<const Destination> to, std::uint64_t generation, Offset offset)
      : Sink(std::move(offset)), to_(std::move(to)), generation_(generation) {}

  Task<Result<void>> open() override {
    Offset stored;
    const auto work = [&] { stored = openRow(); };
    PERDURE_CHECK(co_await onWorker(work));
    offset_ = std::move(stored);
    co_return {};
  }

  Task<Result<void>> take(const Feed& feed, std::size_t count,
                          std::optional<std::size_t>& blamed) override {
    return advance(feed.originOf(count - 1).offset, [this, &feed, count, &blamed](auto& open) {
      for (std::size_t index = 0; index < count; ++index) {
        blamed = index;
        open.call([&](Transaction& transaction) { to_->write(transaction, feed, index); });
      }
      // Or a deferred constraint would fail the commit, whose outcome is never taken as known.
      connection_->execute("set constraints all immediate");
      blamed.reset();
    });
  }

  Task<Result<void>> moveTo(Offset offset) override {
    return advance(std::move(offset), [](OpenTransaction&) {});
  }

  Task<Result<void>> promote() override {
    const auto work = [this] {
      OpenTransaction open(*connection_, generation_);
      const pg::Text name{to_->projection};
      connection_->query(
          "update perdure_projections set retired = true where name = $1 and generation < $2",
          {name, generation_});
      const pg::Rows promoted = connection_->query(R"(
          update perdure_projections set promoted = true
          where name = $1 and generation = $2 and not promoted returning 1)",
                                                   {name, generation_});
      if (!promoted.empty()) open.call(to_->database.onRebuilt);
      open.commit();
    };
    co_return co_await onWorker(work);
  }

 private:
  template <std::invocable F>
  Task<Result<void>> onWorker(const F& work) {
    Result<void> outcome;
    const auto guarded = [&] {
      try {
        outcome = pg::attempt(std::cref(work));
      } catch (const BadResult& bad) {
        outcome = fail(bad.error());
      }
    };
    co_await offload(guarded);
    co_return outcome;
  }

  void connect() {
    connection_.reset();
    auto fresh = std::make_unique<pg::Connection>(to_->address, pg::Connection::Access::ReadWrite);
    // The journal's settings do not suit the user's statements. A node that stands still in a
    // transaction must not keep its successor from the row.
    fresh->execute("reset all; set idle_in_transaction_session_timeout = '1min'");
    if (!to_->address.schema.empty())
      fresh->executeFormatted("set search_path = %I", to_->address.schema);
    if (fresh->query("select to_regclass('perdure_projections')").front().isNull(0)) {
      fresh->execute(R"(
          select pg_advisory_xact_lock(hashtext('perdure_projections'));
          create table if not exists perdure_projections (
            name text, generation bigint, position bytea not null default '',
            promoted boolean not null default false, retired boolean not null default false,
            primary key (name, generation)))");
    }
    connection_ = std::move(fresh);
  }

  /// Null if the build is retired.
  std::optional<Offset> lockRow() {
    const pg::Rows rows = connection_->query(R"(
        select position, retired from perdure_projections
        where name = $1 and generation = $2 for update)",
                                             {pg::Text{to_->projection}, generation_});
    if (rows.empty()) connection_->refuse(ErrorCode::Unavailable, "its offset has been deleted");
    if (rows.front().number(1) != 0) return std::nullopt;
    return *Codec<Offset>::fromStored(std::string(rows.front().bytes(0)));
  }

  Offset openRow() {
    if (connection_ == nullptr || !connection_->usable()) connect();
    OpenTransaction open(*connection_, generation_);
    const pg::Rows added = connection_->query(
        "insert into perdure_projections values ($1, $2) on conflict do nothing returning 1",
        {pg::Text{to_->projection}, generation_});
    if (!added.empty() && to_->database.onBuild) open.call(to_->database.onBuild);
    const Offset stored = lockRow().value_or(offset_);
    open.commit();
    return stored;
  }

  Task<Result<void>> advance(Offset to, std::function<void(OpenTransaction&)> write) {
    const auto work = [&] {
      OpenTransaction open(*connection_, generation_);
      const std::optional<Offset> stored = lockRow();
      if (!stored) connection_->refuse(ErrorCode::Fenced, "a rebuild has replaced this generation");
      if (*stored != offset_) connection_->refuse(ErrorCode::Fenced, "its offset has moved");
      write(open);
      connection_->query(
          "update perdure_projections set position = $3 where name = $1 and generation = $2",
          {pg::Text{to_->projection}, generation_, Codec<Offset>::toStored(to)});
      open.commit();
    };
    PERDURE_CHECK(co_await onWorker(work));
    offset_ = std::move(to);
    co_return {};
  }

  const std::shared_ptr<const Destination> to_;
  const std::uint64_t generation_;
  std::unique_ptr<pg::Connection> connection_;
};

}  // namespace

Result<Projection> startInPostgres(System& system, std::string_view name, std::string_view tag,
                                   const Options& options, Definition definition, Database database,
                                   RowWriter write) {
  if (!perdure::detail::isPostgresAddress(database.address)) {
    return fail(ErrorCode::Invalid, "a projection's database is given as a postgresql:// URI");
  }
  PERDURE_GET(pg::DatabaseAddress address, pg::DatabaseAddress::parse(database.address));
  address.name = "its database";
  const auto namesSchema = [&](const char* parameter) {
    return database.address.find(parameter) != std::string::npos;
  };
  if (!namesSchema("?schema=") && !namesSchema("&schema=")) address.schema.clear();
  if (!database.onRebuilt) {
    definition.cannotRebuild = "it has no Database::onRebuilt, and so would write its rows twice";
  }
  const auto to = std::make_shared<const Destination>(
      Destination{std::string(name), std::move(address), std::move(database), std::move(write)});
  definition.makeSink = [to](std::uint64_t generation, const Checkpoint& from) {
    return std::make_unique<PostgresSink>(to, generation, from.offset);
  };
  return start(system, name, tag, options, std::move(definition));
}

}  // namespace perdure::projection::detail
