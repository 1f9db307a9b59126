#include "perdure/core/detail/transcode.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <vector>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/wire.hpp"

namespace perdure::detail {
namespace {

enum class SetOrder { AsStored, Sorted };

/// A well-formed value that this program's type cannot hold.
class NoCounterpart : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Copies one value, walking both descriptions side by side.
class Transcoder {
 public:
  Transcoder(const Mapping& mapping, std::string_view bytes, SetOrder order)
      : mapping_(mapping),
        stored_(mapping.stored->types()),
        ours_(mapping.ours->types()),
        in_(bytes),
        order_(order) {}

  Result<void> run(std::string& buffer) {
    buffer.clear();
    try {
      WireWriter out(buffer);
      const Nodes root = unwrapped({0, 0});
      stored_[root.first].kind == TypeKind::Record ? record(root, out) : element(1, root, out);
      in_.finish();
      out.commit();
      return {};
    } catch (const NoCounterpart& error) {
      return fail(ErrorCode::Invalid, fmt::format("{} has changed: {} {}", mapping_.stored->name(),
                                                  place(), error.what()));
    } catch (const MalformedBytes& error) {
      return fail(ErrorCode::Corrupt, fmt::format("cannot decode {}: in {}, {}",
                                                  mapping_.stored->name(), place(), error.what()));
    }
  }

 private:
  /// Positions in the stored description and in ours.
  using Nodes = std::pair<std::uint32_t, std::uint32_t>;

  std::string place() const {
    if (record_ == nullptr) return "its value";
    return fmt::format("field '{}' of {}", record_->fields[field_], record_->name);
  }

  Nodes part(Nodes nodes, std::size_t index) const {
    return {stored_[nodes.first].parts[index], ours_[nodes.second].parts[index]};
  }

  /// Stops at an enum whose numbers change.
  Nodes unwrapped(Nodes nodes) const {
    while (isStoredAsItsPart(stored_[nodes.first]) && !mapping_.enums.contains(nodes)) {
      nodes = part(nodes, 0);
    }
    return nodes;
  }

  void element(std::uint64_t number, Nodes nodes, WireWriter& out) {
    nodes = unwrapped(nodes);
    const std::uint64_t tag = tagOf(number, wireTypeOf(stored_[nodes.first]));
    in_.expectTag(tag);
    out.varint(tag);
    value(nodes, out);
  }

  void value(Nodes nodes, WireWriter& out) {
    const TypeNode& type = stored_[nodes.first];
    switch (type.kind) {
      case TypeKind::Enum:
        return enumerator(nodes, out);
      case TypeKind::Bool:
      case TypeKind::Signed:
      case TypeKind::Unsigned:
        return out.varint(in_.varint());
      case TypeKind::Float:
        return type.size == 32 ? copy<std::uint32_t>(out) : copy<std::uint64_t>(out);
      case TypeKind::String:
      case TypeKind::Bytes:
      case TypeKind::FixedBytes:
      case TypeKind::Unit:
      case TypeKind::Retired: {
        const std::string_view bytes = in_.delimited();
        return out.delimited(bytes.data(), bytes.size());
      }
      default:
        const char* const outer = in_.enter();
        const std::size_t start = out.enter();
        contents(nodes, out);
        out.leave(start);
        in_.leave(outer);
    }
  }

  template <class Bits>
  void copy(WireWriter& out) {
    const auto bits = in_.fixed<Bits>();
    out.raw(&bits, sizeof bits);
  }

  void enumerator(Nodes nodes, WireWriter& out) {
    const bool zigzag = stored_[part(nodes, 0).first].kind == TypeKind::Signed;
    const std::uint64_t wire = in_.varint();
    const auto mapped = mapping_.enums.at(nodes).map(
        zigzag ? static_cast<std::uint64_t>(protozero::decode_zigzag64(wire)) : wire);
    if (!mapped) throw NoCounterpart(mapped.error().message);
    out.varint(zigzag ? protozero::encode_zigzag64(static_cast<std::int64_t>(*mapped)) : *mapped);
  }

  void contents(Nodes nodes, WireWriter& out) {
    const TypeNode& type = stored_[nodes.first];
    switch (type.kind) {
      case TypeKind::Record:
        return record(nodes, out);
      case TypeKind::Variant:
        return variant(nodes, out);
      case TypeKind::Optional:
        if (!in_.done()) element(1, part(nodes, 0), out);
        return;
      case TypeKind::Tuple:
        for (std::size_t i = 0; i < type.parts.size(); ++i) element(i + 1, part(nodes, i), out);
        return;
      default:
        const bool unordered = type.kind == TypeKind::Set || type.kind == TypeKind::Map;
        const Nodes each = unwrapped(part(nodes, 0));
        if (unordered && order_ == SetOrder::Sorted) return sorted(each, out);
        while (!in_.done()) item(each, out);
    }
  }

  bool isRetired(Nodes nodes, std::size_t index) const {
    return ours_[ours_[nodes.second].parts[index]].kind == TypeKind::Retired;
  }

  void skip(std::uint64_t number) {
    const std::size_t before = in_.remaining();
    in_.skipField(number);
    if (in_.remaining() == before) malformed("a field has an unknown wire type");
  }

  void record(Nodes nodes, WireWriter& out) {
    const TypeNode& type = stored_[nodes.first];
    const auto outer = std::pair(record_, field_);
    for (std::uint64_t last = 0; !in_.done();) {
      const std::uint64_t number = in_.peekNumber();
      if (number <= last || number > type.parts.size()) break;
      last = number;
      record_ = &type;
      field_ = number - 1;
      if (number > ours_[nodes.second].parts.size() || isRetired(nodes, number - 1)) {
        skip(number);
      } else {
        element(number, part(nodes, number - 1), out);
      }
    }
    std::tie(record_, field_) = outer;
  }

  void variant(Nodes nodes, WireWriter& out) {
    const TypeNode& type = stored_[nodes.first];
    const std::uint64_t number = in_.peekNumber();
    if (number == 0 || number > type.parts.size()) malformed("an alternative is unknown");
    if (number > ours_[nodes.second].parts.size()) {
      throw NoCounterpart(fmt::format("holds a {}, which this program's variant does not have",
                                      spell(stored_, stored_[type.parts[number - 1]])));
    }
    if (!isRetired(nodes, number - 1)) return element(number, part(nodes, number - 1), out);
    skip(number);
    out.varint(tagOf(number, WireType::Delimited));
    out.varint(0);
  }

  void item(Nodes nodes, WireWriter& out) {
    const bool packed = wireTypeOf(stored_[nodes.first]) != WireType::Delimited;
    packed ? value(nodes, out) : element(1, nodes, out);
  }

  void sorted(Nodes nodes, WireWriter& out) {
    std::string all;
    std::vector<std::pair<std::size_t, std::size_t>> items;
    while (!in_.done()) {
      const std::size_t start = all.size();
      {
        WireWriter one(all);
        item(nodes, one);
        one.commit();
      }
      items.emplace_back(start, all.size() - start);
    }
    const auto bytesOf = [&](const auto& each) {
      return std::string_view(all).substr(each.first, each.second);
    };
    std::ranges::sort(items, {}, bytesOf);
    for (const auto& each : items) out.raw(bytesOf(each).data(), each.second);
  }

  const Mapping& mapping_;
  TypeNodes stored_;
  TypeNodes ours_;
  WireReader in_;
  SetOrder order_;
  const TypeNode* record_ = nullptr;
  std::size_t field_ = 0;
};

}  // namespace

Result<std::string_view> transcode(const Mapping& mapping, std::string_view bytes,
                                   std::string& buffer) {
  if (!mapping.transcodes) return bytes;
  PERDURE_DO(Transcoder(mapping, bytes, SetOrder::AsStored).run(buffer));
  return std::string_view(buffer);
}

Result<std::string> canonicalForm(const Schema& schema, std::string_view bytes) {
  const auto isUnordered = [](const TypeNode& type) {
    return type.kind == TypeKind::Set || type.kind == TypeKind::Map;
  };
  if (std::ranges::none_of(schema.types(), isUnordered)) return std::string(bytes);
  const Mapping itself{.stored = &schema, .ours = &schema};
  std::string sorted;
  PERDURE_DO(Transcoder(itself, bytes, SetOrder::Sorted).run(sorted));
  return sorted;
}

Result<bool> sameValue(const Schema& schema, std::string_view first, std::string_view second) {
  if (first == second) return true;
  if (first.size() != second.size()) return false;
  PERDURE_GET(const std::string firstSorted, canonicalForm(schema, first));
  PERDURE_GET(const std::string secondSorted, canonicalForm(schema, second));
  return firstSorted == secondSorted;
}

}  // namespace perdure::detail
