// Either kind of journal, by its address.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/journal_access.hpp"

namespace perdure::cli {

/// LMDB trusts its own pages, so damage in them can end in a signal. From here on the program
/// reports that, and exits as it does for any other damage.
void reportCrashesAsDamage(const std::string& directory);

/// A password may be in an address that was given in the wrong place.
Result<void> checkIsPath(const std::string& path);
/// Adds that advice if `error` is damage in a journal that can be salvaged.
Error advisingSalvage(Error error, const std::string& address);

Result<std::unique_ptr<detail::ArchiveSource>> openSource(const std::string& address);
Result<std::unique_ptr<detail::ArchiveSink>> openRestorer(const std::string& address,
                                                          std::optional<std::uint64_t> maxBytes,
                                                          JournalAccess access);

}  // namespace perdure::cli
