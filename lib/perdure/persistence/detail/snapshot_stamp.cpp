#include "perdure/persistence/detail/snapshot_stamp.hpp"

#include <elf.h>
#include <link.h>
#include <sys/auxv.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace perdure::detail {
namespace {

constexpr char stampTag = 1;
constexpr std::size_t stampedPrefixSize = 1 + sizeof(std::uint64_t);

std::string_view contentsOf(const dl_phdr_info& object, const ElfW(Phdr) & segment) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
  return {reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr), segment.p_filesz};
}

/// The hash that the linker gave the object. Empty if it was linked without one.
std::string_view buildIdIn(std::string_view notes, std::size_t alignment) {
  const auto padded = [&](std::size_t size) { return (size + alignment - 1) & ~(alignment - 1); };
  for (ElfW(Nhdr) note; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t value = padded(sizeof note + note.n_namesz);
    if (value + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU")) {
      return notes.substr(value, note.n_descsz);
    }
    notes.remove_prefix(std::min(notes.size(), padded(value + note.n_descsz)));
  }
  return {};
}

std::uint64_t hashOfObject(const dl_phdr_info& object) {
  const std::span segments(object.dlpi_phdr, object.dlpi_phnum);
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const auto id = buildIdIn(contentsOf(object, segment), segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) return XXH3_64bits(id.data(), id.size());
  }
  std::uint64_t hash = 0;
  for (const auto& segment : segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    const std::string_view contents = contentsOf(object, segment);
    hash = XXH3_64bits_withSeed(contents.data(), contents.size(), hash);
  }
  return hash;
}

}  // namespace

std::uint64_t stampOfBuild(std::string_view stateName) {
  std::uint64_t sum = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* total) {
        // The kernel's own object differs between the nodes that run one build.
        const bool kernel =
            object->dlpi_addr != 0 && object->dlpi_addr == getauxval(AT_SYSINFO_EHDR);
        if (!kernel) *static_cast<std::uint64_t*>(total) += hashOfObject(*object);
        return 0;
      },
      &sum);
  return std::max<std::uint64_t>(XXH3_64bits_withSeed(stateName.data(), stateName.size(), sum), 1);
}

std::string beginSnapshot(std::uint64_t stamp) {
  std::string payload(stampedPrefixSize, stampTag);
  std::memcpy(payload.data() + 1, &stamp, sizeof stamp);
  return payload;
}

std::uint64_t takeStamp(std::string_view& payload) {
  if (payload.size() < stampedPrefixSize || payload[0] != stampTag) return 0;
  std::uint64_t stamp = 0;
  std::memcpy(&stamp, payload.data() + 1, sizeof stamp);
  payload.remove_prefix(stampedPrefixSize);
  return stamp;
}

}  // namespace perdure::detail
