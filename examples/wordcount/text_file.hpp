// The input of wordcount. Nothing here knows of actors.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <perdure/perdure.hpp>
#include <string>

namespace wordcount {

/// Longer words are cut to this, the most that an actor's name may have.
inline constexpr std::size_t maxWordSize = 255;

using WordCounts = std::map<std::string, std::uint64_t>;

/// A file that can be read in any order, and again after a crash. Its calls block.
class TextFile {
 public:
  /// Reads it through once, for the digest.
  static perdure::Result<std::unique_ptr<TextFile>> open(const std::string& path);
  TextFile(const TextFile&) = delete;
  TextFile& operator=(const TextFile&) = delete;
  ~TextFile();

  const std::string& path() const { return path_; }
  std::uint64_t size() const { return static_cast<std::uint64_t>(status_.st_size); }
  /// Tells its content from any other.
  const std::string& digest() const { return digest_; }

  /// The words that begin at `from` or later and before `to`. A word is a run of bytes between
  /// ASCII white space. Fails if the file has changed since it was opened.
  perdure::Result<WordCounts> wordsBetween(std::uint64_t from, std::uint64_t to) const;

 private:
  TextFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  perdure::Result<void> computeDigest();
  perdure::Result<std::string> read(std::uint64_t from, std::size_t count) const;

  std::string path_;
  int descriptor_;
  struct stat status_{};
  std::string digest_;
};

}  // namespace wordcount
