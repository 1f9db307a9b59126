// Takes the place of this directory's other sources in a build without libpq.
#include "perdure/journal/postgres/postgres_journal.hpp"

namespace perdure::detail {
namespace {

tl::unexpected<Error> noPostgres() {
  return fail(ErrorCode::Invalid,
              "this build of Perdure has no PostgreSQL journal: install libpq (libpq-dev on "
              "Debian) and build it again with -Dpostgres=enabled");
}

}  // namespace

Result<std::unique_ptr<Journal>> openPostgresJournal(std::string_view, Platform&, Logger&) {
  return noPostgres();
}
Result<std::unique_ptr<Journal>> openReadOnlyPostgresJournal(std::string_view, Platform&) {
  return noPostgres();
}
Result<Generation> branchPostgresJournal(std::string_view, Platform&) { return noPostgres(); }
Result<std::unique_ptr<ArchiveSource>> openPostgresSource(std::string_view) { return noPostgres(); }
Result<VerifyReport> verifyPostgres(std::string_view, const ProgressCallback&) {
  return noPostgres();
}
Result<std::unique_ptr<ArchiveSink>> openPostgresRestorer(std::string_view) { return noPostgres(); }

}  // namespace perdure::detail
