#pragma once

#include <filesystem>
#include <memory>

#include "perdure/journal/embedded/log_file.hpp"
#include "perdure/journal/journal_access.hpp"

namespace perdure::detail::lmdb {

/// As KeyValueStore::openLog, in a journal's directory.
std::unique_ptr<LogFile> openLogFile(const std::filesystem::path& directory, unsigned index,
                                     LogFile::Mode mode, JournalAccess access);

}  // namespace perdure::detail::lmdb
