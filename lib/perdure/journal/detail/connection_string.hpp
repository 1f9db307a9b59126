// Tells the address of a database from the path of a directory or a file.
//
// Almost any text is a valid path. A connection string that is taken for one runs the program on an
// empty local store, and puts the password into a file name and into every message about it. So
// whatever looks as if it was meant for a database is refused, in words that quote none of it.
#pragma once

#include <string_view>

#include "perdure/core/result.hpp"

namespace perdure::detail {

/// Whether it starts with postgresql:// or postgres://.
bool isPostgresAddress(std::string_view address);

/// Whether it has a setting such as `password=...`, in any case and with any spacing.
bool holdsPasswordSetting(std::string_view text);

/// Whether it is a URI or a string of libpq's keywords, well-formed or not. One that starts with /,
/// ./ or ../ is a path unless it has :// or a password in it.
bool resemblesConnectionString(std::string_view text);

/// Refuses as the name of a directory what resembles a connection string.
Result<void> checkDirectoryAddress(std::string_view address);

}  // namespace perdure::detail
