#include "perdure/journal/detail/open_journal.hpp"

#include <utility>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/detail/postgres/postgres_journal.hpp"

namespace perdure::detail {

bool isPostgresAddress(std::string_view address) {
  return address.starts_with("postgresql://") || address.starts_with("postgres://");
}

Result<void> checkDirectoryAddress(std::string_view address) {
  if (address.find("://") == std::string_view::npos) return {};
  return fail(ErrorCode::Invalid,
              "the address of a journal is a directory or starts with postgresql://");
}

Result<std::unique_ptr<Journal>> openJournal(std::string address, BlockLogOptions options,
                                             Platform& platform, Logger& logger) {
  if (isPostgresAddress(address)) return openPostgresJournal(address, platform, logger);
  PERDURE_DO(checkDirectoryAddress(address));
  PERDURE_GET(std::unique_ptr<Journal> journal,
              openLmdbJournal(std::move(address), options, platform, logger));
  return journal;
}

}  // namespace perdure::detail
