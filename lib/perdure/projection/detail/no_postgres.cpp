// Takes the place of postgres_sink.cpp in a build without libpq.
#include "perdure/projection/postgres.hpp"

namespace perdure::projection {

Task<Result<Projection>> detail::startInPostgres(System&, Definition, Database, RowWriter) {
  co_return fail(ErrorCode::Invalid,
                 "this build of Perdure cannot reach PostgreSQL: install libpq (libpq-dev on "
                 "Debian) and build it again with -Dpostgres=enabled");
}

}  // namespace perdure::projection
