#include "perdure/journal/detail/open_journal.hpp"

#include <utility>

#include "perdure/core/detail/propagate.hpp"

namespace perdure::detail {

bool isPostgresAddress(std::string_view address) {
  return address.starts_with("postgresql://") || address.starts_with("postgres://");
}

Result<std::unique_ptr<Journal>> openJournal(std::string address, BlockLogOptions options,
                                             Platform& platform, Logger& logger) {
  if (isPostgresAddress(address)) {
    return fail(ErrorCode::Invalid,
                "this build of Perdure has no PostgreSQL journal: install libpq (libpq-dev on "
                "Debian) and build it again with -Dpostgres=enabled");
  }
  PERDURE_GET(std::unique_ptr<Journal> journal,
              openLmdbJournal(std::move(address), options, platform, logger));
  return journal;
}

}  // namespace perdure::detail
