// Takes the place of postgres_sink.cpp in a build without libpq.
#include "perdure/projection/postgres.hpp"

namespace perdure::projection {

Result<Projection> detail::startInPostgres(System&, std::string_view, std::string_view,
                                           const Options&, Definition, Database, RowWriter) {
  return fail(ErrorCode::Invalid,
              "this build of Perdure cannot reach PostgreSQL: install libpq (libpq-dev on "
              "Debian) and build it again with -Dpostgres=enabled");
}

}  // namespace perdure::projection
