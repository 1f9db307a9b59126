#include "perdure/core/detail/inspect.hpp"

#include <fmt/format.h>

#include <bit>
#include <limits>
#include <utility>

#include "perdure/core/detail/enum_map.hpp"
#include "perdure/core/detail/wire.hpp"

namespace perdure::detail {
namespace {

class Walker {
 public:
  Walker(const Schema& schema, std::string_view bytes, ValueVisitor& visitor)
      : types_(schema.types()), in_(bytes), visitor_(visitor) {}

  void run() {
    const auto& root = announce(0);
    if (root.kind == TypeKind::Record) {
      record(root);
    } else {
      element(1, root);
    }
    in_.finish();
  }

  /// Where the walk is, for an error.
  std::string place() const {
    if (record_ == nullptr) return {};
    return fmt::format("in field '{}' of {}, ", record_->fields[field_], record_->name);
  }

 private:
  /// Stops at an enum that has names.
  const TypeNode& storedAs(std::uint32_t position) const {
    while (isStoredAsItsPart(types_[position]) && types_[position].enumerators.empty()) {
      position = types_[position].parts[0];
    }
    return types_[position];
  }

  /// `storedAs`, for a value that is about to be visited.
  const TypeNode& announce(std::uint32_t position) {
    const TypeNode& stored = storedAs(position);
    for (; &types_[position] != &stored; position = types_[position].parts[0]) {
      visitor_.type(types_[position]);
    }
    visitor_.type(stored);
    return stored;
  }

  void element(std::uint64_t number, const TypeNode& type) {
    in_.expectTag(tagOf(number, wireTypeOf(type)));
    value(type);
  }

  std::uint64_t integer(const TypeNode& type) {
    return in_.varint(std::numeric_limits<std::uint64_t>::max() >> (64 - type.size));
  }

  void enumerator(const TypeNode& type) {
    const TypeNode& number = types_[type.parts[0]];
    const WireReader before = in_;
    std::uint64_t bits = number.kind == TypeKind::Bool ? in_.varint(1) : integer(number);
    if (number.kind == TypeKind::Signed) {
      bits = static_cast<std::uint64_t>(protozero::decode_zigzag64(bits));
    }
    if (const Enumerator* named = enumeratorOf(type, bits)) return visitor_.string(named->name);
    if (const std::string flags = spellFlags(type, bits); !flags.empty()) {
      return visitor_.string(flags);
    }
    in_ = before;
    value(number);
  }

  /// As in "Read|Write". Empty unless each bit has a name.
  static std::string spellFlags(const TypeNode& type, std::uint64_t bits) {
    if (!isFlags(type)) return {};
    std::string text;
    for (; bits != 0; bits &= bits - 1) {
      const Enumerator* flag = enumeratorOf(type, std::uint64_t{1} << std::countr_zero(bits));
      if (flag == nullptr) return {};
      text.append(text.empty() ? "" : "|").append(flag->name);
    }
    return text;
  }

  void value(const TypeNode& type) {
    switch (type.kind) {
      case TypeKind::Enum:
        return enumerator(type);
      case TypeKind::Bool:
        return visitor_.boolean(in_.varint(1) != 0);
      case TypeKind::Signed:
        return visitor_.signedNumber(protozero::decode_zigzag64(integer(type)));
      case TypeKind::Unsigned:
        return visitor_.unsignedNumber(integer(type));
      case TypeKind::Float:
        return visitor_.real(type.size == 32 ? in_.fixed<float>() : in_.fixed<double>());
      case TypeKind::String:
        return visitor_.string(in_.delimited());
      case TypeKind::Bytes:
        return visitor_.bytes(in_.delimited());
      case TypeKind::FixedBytes:
        return visitor_.bytes(in_.delimited(type.size));
      default:
        const char* const outer = in_.enter();
        contents(type);
        in_.leave(outer);
    }
  }

  void contents(const TypeNode& type) {
    switch (type.kind) {
      case TypeKind::Record:
        return record(type);
      case TypeKind::Optional:
        return in_.done() ? visitor_.null() : element(1, announce(type.parts[0]));
      case TypeKind::Variant:
        return variant(type);
      case TypeKind::Tuple:
        return tuple(type);
      case TypeKind::Unit:
      case TypeKind::Retired:
        return visitor_.null();
      default:
        return list(type);
    }
  }

  void record(const TypeNode& type) {
    const auto outer = std::pair(record_, field_);
    visitor_.beginObject();
    // Led by the bytes, so that absent fields cost nothing.
    for (std::uint64_t last = 0; !in_.done();) {
      const auto number = in_.peekNumber();
      if (number <= last || number > type.parts.size()) break;
      last = number;
      record_ = &type;
      field_ = number - 1;
      if (types_[type.parts[field_]].kind == TypeKind::Retired) {
        in_.skipField(number);
      } else {
        visitor_.key(type.fields[field_]);
        element(number, announce(type.parts[field_]));
      }
      std::tie(record_, field_) = outer;
    }
    visitor_.endObject();
  }

  void variant(const TypeNode& type) {
    const auto number = in_.peekNumber();
    if (number == 0 || number > type.parts.size()) malformed("an alternative is unknown");
    const auto part = type.parts[number - 1];
    visitor_.beginObject();
    visitor_.key(spell(types_, types_[part]));
    if (types_[part].kind == TypeKind::Retired) {
      in_.skipField(number);
      visitor_.null();
    } else {
      element(number, announce(part));
    }
    visitor_.endObject();
  }

  void tuple(const TypeNode& type) {
    visitor_.beginList();
    std::uint64_t number = 0;
    for (const auto part : type.parts) element(++number, announce(part));
    visitor_.endList();
  }

  void list(const TypeNode& type) {
    const auto& part = storedAs(type.parts[0]);
    const bool packed = wireTypeOf(part) != WireType::Delimited;
    visitor_.beginList();
    std::uint64_t count = 0;
    for (; !in_.done(); ++count) {
      announce(type.parts[0]);
      packed ? value(part) : element(1, part);
    }
    if (type.kind == TypeKind::Array && count != type.size) {
      malformed("an array has the wrong size");
    }
    visitor_.endList();
  }

  TypeNodes types_;
  WireReader in_;
  ValueVisitor& visitor_;
  const TypeNode* record_ = nullptr;
  std::size_t field_ = 0;
};

}  // namespace

Result<void> inspect(const Schema& schema, std::string_view bytes, ValueVisitor& visitor) {
  Walker walker(schema, bytes, visitor);
  try {
    walker.run();
    return {};
  } catch (const MalformedBytes& error) {
    return fail(ErrorCode::Corrupt,
                fmt::format("cannot decode {}: {}{}", schema.name(), walker.place(), error.what()));
  }
}

}  // namespace perdure::detail
