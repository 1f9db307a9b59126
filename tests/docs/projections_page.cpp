// The code of docs/projections.md that is not in examples/projection.
#include "perdure/perdure.hpp"
#include "perdure/projection/postgres.hpp"

namespace projections_page {

using namespace perdure;

struct Sold {
  std::string item;
  PERDURE_RECORD("shop.sold", item);
};

Task<Result<void>> sendReceipt(std::string key, std::string item);

Task<Result<void>> intoTables(System& system) {
  const projection::Database database{
      .address = "postgresql://shop@db/reports", .onBuild = [](projection::Transaction& sql) {
        sql.execute("create table if not exists sales (shop text, item text, at timestamptz)");
      }};
  const auto addRow = [](projection::Transaction& sql, const Stored<Sold>& sale) {
    sql.execute("insert into sales values ($1, $2, $3)", sale.id, std::get<Sold>(sale.event).item,
                sale.time);
  };
  PERDURE_CHECK(projection::intoPostgres<Sold>(system, "rows", "sales", database, addRow));
  co_return {};
}

Task<Result<void>> intoMail(System& system) {
  const auto mail = [](const Stored<Sold>& sale) {
    return sendReceipt(sale.id + "/" + std::to_string(sale.number),
                       std::get<Sold>(sale.event).item);
  };
  PERDURE_CHECK(projection::forEach<Sold>(system, "receipts", "sales", mail));
  co_return {};
}

}  // namespace projections_page
