// An archive as a stream of bytes: the file of `perdure journal export`. See docs/journal-tool.md.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "perdure/journal/archive/archive.hpp"

namespace perdure::detail {

/// A sink that passes the bytes of the file to `write`.
std::unique_ptr<ArchiveSink> makeArchiveWriter(std::function<Result<void>(std::string_view)> write);

/// Passes the items of a file to `sink`, checked by an ArchiveChecker, and `finish` only once the
/// whole file has proved sound. Damage is Corrupt, with its position. `read` fills its buffer and
/// returns the count, which is less only at the end of the file.
Result<void> readArchive(const std::function<Result<std::size_t>(std::span<char>)>& read,
                         ArchiveSink& sink);

}  // namespace perdure::detail
