#include "support/temp_dir.hpp"

#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace perdure::test {

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "perdure-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), path_);
  }
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace perdure::test
