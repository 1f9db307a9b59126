// Any bytes, as the items of an export. The checksums are made to fit, so that the decoders and the
// checker behind them are reached. What is accepted must be accepted again once it is written anew.
#include <xxhash.h>

#include <algorithm>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/journal/archive/archive_file.hpp"
#include "perdure/journal/embedded/blocks/bytes.hpp"

namespace {

using namespace perdure;
using namespace perdure::detail;
using blocks::addFixed;

/// Each item of `bytes` is a kind, a size and a body, the first two of one byte each.
std::string sealedExport(std::string_view bytes) {
  std::string file;
  const auto writer = makeArchiveWriter([&](std::string_view written) -> Result<void> {
    file += written;
    return {};
  });
  const Lineage restoredTwice{"sixteen bytes id", {{{1, 7}, {}}, {{2, 8}, {}}}};
  invariant(writer->begin(restoredTwice).has_value(), "an export is begun");
  constexpr std::size_t firstChecksumAt = 24;
  auto checksum = blocks::load<std::uint64_t>(file.data() + firstChecksumAt);
  const auto add = [&](std::uint32_t kind, std::string_view body) {
    checksum = XXH3_64bits_withSeed(body.data(), body.size(), checksum + kind);
    addFixed(file, kind);
    addFixed(file, static_cast<std::uint32_t>(body.size()));
    addFixed(file, checksum);
    file += body;
  };
  while (bytes.size() >= 2) {
    const std::string_view body = bytes.substr(2, static_cast<unsigned char>(bytes[1]));
    add(static_cast<unsigned char>(bytes[0]), body);
    bytes.remove_prefix(2 + body.size());
  }
  add(8, "");
  return file;
}

Result<std::string> rewritten(std::string_view file) {
  std::string copy;
  const auto writer = makeArchiveWriter([&](std::string_view bytes) -> Result<void> {
    copy += bytes;
    return {};
  });
  const auto read = [&](std::span<char> buffer) -> Result<std::size_t> {
    const std::size_t count = file.copy(buffer.data(), buffer.size());
    file.remove_prefix(count);
    return count;
  };
  return readArchive(read, *writer).map([&] { return copy; });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  static const bool sealsWell = rewritten(sealedExport("")).has_value();
  invariant(sealsWell, "an empty export is accepted");
  static_cast<void>(rewritten(bytes));
  if (const auto copy = rewritten(sealedExport(bytes))) {
    const auto again = rewritten(*copy);
    invariant(again && *again == *copy, "an export is read as it was written");
  }
  return 0;
}
