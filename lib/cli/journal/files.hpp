// The files of export and import. The path "-" is the standard stream.
#pragma once

#include <cstdint>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"
#include "perdure/journal/journal_access.hpp"

namespace perdure::cli {

/// `what`, and the reason that errno gives.
tl::unexpected<Error> systemFailure(std::string_view what);

class InputFile {
 public:
  InputFile() = default;
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  Result<void> open(const std::string& path);
  /// 0 if it is not known.
  std::uint64_t size() const;
  /// Reads less than the whole buffer only at the end.
  Result<std::size_t> read(std::span<char> buffer);

 private:
  std::string path_;
  std::FILE* file_ = nullptr;
};

/// Appears under its name only with `finish`: whole, synced, and never in place of another file.
class OutputFile {
 public:
  OutputFile() = default;
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  Result<void> open(const std::string& path, JournalAccess access);
  Result<void> write(std::string_view bytes);
  Result<void> finish();

 private:
  std::string path_;
  /// Empty for the standard output.
  std::string temporary_;
  std::FILE* file_ = nullptr;
};

}  // namespace perdure::cli
