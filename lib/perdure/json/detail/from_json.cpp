// Turns JSON into the encoding of a described type, which the type's own decoder then reads.
//
// A tree of the whole text would hide a repeated field, and take many times its size. So the
// parser's events are encoded as they come. Each open object or list has a Frame that gathers the
// encodings of its members, and hands them to the frame around it when it closes. The encoding
// wants a record's fields in order, so a record's frame keeps them apart until then.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <set>

#include "perdure/core/detail/enum_map.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/json/detail/forms.hpp"
#include "perdure/json/detail/to_json.hpp"
#include "perdure/json/json.hpp"

namespace perdure::detail {
namespace {

/// Of a name or a value that an error repeats.
constexpr std::size_t shownSize = 80;

void appendVarint(std::string& out, std::uint64_t value) {
  protozero::add_varint_to_buffer(&out, value);
}

void appendField(std::string& out, std::uint64_t number, WireType wire, std::string_view value) {
  appendVarint(out, tagOf(number, wire));
  if (wire == WireType::Delimited) appendVarint(out, value.size());
  out += value;
}

std::string_view presentName(const TypeNode& type, std::string_view name) {
  const auto rename = std::ranges::find(type.renames, name, &Rename::from);
  return rename == type.renames.end() ? name : std::string_view(rename->to);
}

/// The handler of nlohmann's parser. A call that returns false has set `problem`.
class JsonEncoder {
 public:
  JsonEncoder(TypeNodes types, UnknownFields unknown) : types_(types), unknown_(unknown) {}

  std::string encoded;
  std::string problem;

  bool null() {
    if (ignores(0)) return true;
    if (!begin(true)) return false;
    const TypeKind kind = next_.type->kind;
    return kind == TypeKind::Optional || kind == TypeKind::Unit ? finish({}) : wrongType();
  }
  bool boolean(bool value) {
    if (ignores(0)) return true;
    return begin() && (next_.type->kind == TypeKind::Bool ? integer(value) : wrongType());
  }
  bool number_integer(std::int64_t value) { return wholeNumber(value); }
  bool number_unsigned(std::uint64_t value) { return wholeNumber(value); }
  bool number_float(double value, const std::string& text) {
    if (ignores(0)) return true;
    if (!begin()) return false;
    if (next_.type->kind == TypeKind::Float) return real(value);
    const std::optional<WideInteger> whole = exactInteger(text);
    return whole ? wholeValue(*whole) : wrongType();
  }
  bool string(std::string& text) {
    if (ignores(0)) return true;
    if (!frames_.empty() && isHexFrame(frames_.back())) return hexDigits(text);
    if (!begin()) return false;
    switch (next_.type->kind) {
      case TypeKind::String:
        return finish(text);
      case TypeKind::Enum:
        return enumerator(text);
      case TypeKind::Time:
        return time(text);
      case TypeKind::Float:
        return text == "nan" || text == "inf" || text == "-inf" ? real(std::stod(text))
                                                                : wrongType();
      default:
        return wrongType();
    }
  }
  bool binary(Json::binary_t&) { return refuse("is not JSON"); }

  bool start_object(std::size_t) { return open(true); }
  bool start_array(std::size_t) { return open(false); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    if (ignoredDepth_ != 0) return true;
    Frame& frame = frames_.back();
    const TypeNode& type = *frame.value.type;
    if (type.kind != TypeKind::Record && type.kind != TypeKind::Map &&
        (frame.count != 0 || (isHexFrame(frame) && name != "hex"))) {
      return refuseFrame();
    }
    frame.key = name;
    frame.inMember = true;
    if (type.kind == TypeKind::Record) return chooseField(frame);
    if (type.kind == TypeKind::Variant) return chooseAlternative(frame);
    return frame.seen.insert(name).second || refuse("is given twice");
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) {
    constexpr int numberOverflow = 406;
    if (error.id == numberOverflow) return refuse("is out of range");
    std::string_view what = error.what();
    what.remove_prefix(what.find("] ") + 2);
    problem = "this is not JSON: " + printable(what, 3 * shownSize);
    return false;
  }

 private:
  /// A type without its wrappers, and how many optionals were among those.
  struct Expected {
    const TypeNode* type = nullptr;
    int optionals = 0;
  };
  struct Frame {
    Expected value;
    bool isObject = false;
    std::string bytes{};
    /// Of a record, by position. One that has not been given is empty.
    std::vector<std::string> fields{};
    /// The keys of a map, or the elements of a set.
    std::set<std::string> seen{};
    std::size_t count = 0;
    /// The member that is being read, and its position in a record or a variant.
    std::string key{};
    std::size_t part = 0;
    bool inMember = false;
  };

  static bool isBytes(TypeKind kind) {
    return kind == TypeKind::String || kind == TypeKind::Bytes || kind == TypeKind::FixedBytes;
  }
  static bool isHexFrame(const Frame& frame) { return isBytes(frame.value.type->kind); }
  const TypeNode& partOf(const TypeNode& type) const { return types_[type.parts[0]]; }
  const TypeNode& numberOf(const TypeNode& type) const {
    return isStoredAsItsPart(type) ? numberOf(partOf(type)) : type;
  }
  static bool hasFixedLength(const TypeNode& type) {
    return type.kind == TypeKind::Tuple || type.kind == TypeKind::Array;
  }

  /// Whether the event belongs to an unknown field. `depth` is how it changes the nesting.
  bool ignores(int depth) {
    if (ignoredDepth_ == 0 && !ignoreNext_) return false;
    ignoreNext_ = false;
    ignoredDepth_ += depth;
    return true;
  }

  /// Sets `next_` for the value that begins.
  bool begin(bool isNull = false) {
    const TypeNode* type = types_.data();
    if (!frames_.empty()) {
      Frame& frame = frames_.back();
      const TypeNode& outer = *frame.value.type;
      if (isHexFrame(frame) || (hasFixedLength(outer) && frame.count == lengthOf(outer))) {
        return refuseFrame();
      }
      if (outer.kind == TypeKind::Tuple) frame.part = frame.count;
      frame.inMember = true;
      const bool isEntry = outer.kind == TypeKind::Map && frame.isObject;
      type = &types_[isEntry ? partOf(outer).parts[1] : outer.parts[frame.part]];
    }
    for (next_.optionals = 0; isWrapper(*type, isNull); type = &partOf(*type)) {
      // It would let a client aim an actor at any other.
      if (type->name == "perdure.actorRef") return refuse("names an actor, which JSON may not");
      if (type->name == "perdure.describedType")
        return refuse("is an AnyValue, which is never read");
      if (type->kind == TypeKind::Optional && ++next_.optionals > maxNesting) return tooDeep();
    }
    next_.type = type;
    return true;
  }
  bool isWrapper(const TypeNode& type, bool isNull) const {
    if (type.kind == TypeKind::Optional) return !isNull;
    return isStoredAsItsPart(type) && type.enumerators.empty() && !isCalendarTime(types_, type);
  }

  /// Hands the encoding of the value that `next_` describes to the frame around it.
  bool finish(std::string_view value) {
    WireType wire = wireTypeOf(numberOf(*next_.type));
    std::string wrapped;
    for (int left = next_.optionals; left > 0; --left) {
      std::string outer;
      appendField(outer, 1, std::exchange(wire, WireType::Delimited), value);
      wrapped = std::move(outer);
      value = wrapped;
    }
    if (!frames_.empty()) return addMember(frames_.back(), wire, value);
    if (next_.type->kind == TypeKind::Record && next_.optionals == 0) {
      encoded = value;
    } else {
      appendField(encoded, 1, wire, value);
    }
    return true;
  }

  bool addMember(Frame& frame, WireType wire, std::string_view value) {
    const TypeKind kind = frame.value.type->kind;
    if (kind == TypeKind::Set && !frame.seen.emplace(value).second) return refuse("is given twice");
    if (kind == TypeKind::Record) {
      appendField(frame.fields[frame.part], frame.part + 1, wire, value);
    } else if (kind == TypeKind::Variant || kind == TypeKind::Tuple) {
      if (kind == TypeKind::Tuple && frame.part == 0 && repeatsKey(value)) {
        return refuse("is given twice");
      }
      appendField(frame.bytes, frame.part + 1, wire, value);
    } else if (frame.isObject) {
      std::string entry;
      appendField(entry, 1, WireType::Delimited, frame.key);
      appendField(entry, 2, wire, value);
      appendField(frame.bytes, 1, WireType::Delimited, entry);
    } else if (wire == WireType::Delimited) {
      appendField(frame.bytes, 1, wire, value);
    } else {
      frame.bytes += value;
    }
    ++frame.count;
    frame.inMember = false;
    return true;
  }
  /// For the first element of a tuple, which may be an entry of a map that is a list of pairs.
  bool repeatsKey(std::string_view key) {
    if (frames_.size() < 2) return false;
    Frame& outer = frames_[frames_.size() - 2];
    return outer.value.type->kind == TypeKind::Map && !outer.isObject &&
           !outer.seen.emplace(key).second;
  }

  bool open(bool isObject) {
    if (frames_.size() + static_cast<std::size_t>(ignoredDepth_) == maxJsonNesting)
      return tooDeep();
    if (ignores(1)) return true;
    if (!begin()) return false;
    const TypeNode& type = *next_.type;
    const bool wantsObject = type.kind == TypeKind::Record || type.kind == TypeKind::Variant ||
                             isBytes(type.kind) || isMapOfStrings(types_, type);
    const bool wantsList = !wantsObject && type.kind >= TypeKind::Tuple;
    if (isObject ? !wantsObject : !wantsList) return wrongType();
    frames_.push_back({next_, isObject});
    frames_.back().fields.resize(type.fields.size());
    return true;
  }

  bool close() {
    if (ignores(-1)) return true;
    Frame& frame = frames_.back();
    const TypeNode& type = *frame.value.type;
    if (hasFixedLength(type) && frame.count != lengthOf(type)) return refuseFrame();
    if ((type.kind == TypeKind::Variant || isHexFrame(frame)) && frame.count == 0) {
      return refuseFrame();
    }
    std::string bytes = std::move(frame.bytes);
    for (const std::string& field : frame.fields) bytes += field;
    next_ = frame.value;
    frames_.pop_back();
    return finish(bytes);
  }

  bool chooseField(Frame& frame) {
    const TypeNode& type = *frame.value.type;
    const auto field = std::ranges::find(type.fields, presentName(type, frame.key));
    frame.part = static_cast<std::size_t>(field - type.fields.begin());
    if (field != type.fields.end() && types_[type.parts[frame.part]].kind != TypeKind::Retired) {
      return frame.fields[frame.part].empty() || refuse("is given twice");
    }
    if (unknown_ == UnknownFields::Refuse) return refuse("is unknown to " + type.name);
    return ignoreNext_ = true;
  }

  bool chooseAlternative(Frame& frame) {
    const std::vector<std::uint32_t>& parts = frame.value.type->parts;
    for (frame.part = 0; frame.part < parts.size(); ++frame.part) {
      const TypeNode& each = types_[parts[frame.part]];
      if (each.kind != TypeKind::Retired && spell(types_, each) == frame.key) return true;
    }
    return refuse("is no alternative of " + spell(types_, *frame.value.type));
  }

  bool hexDigits(std::string_view digits) {
    Frame& frame = frames_.back();
    const TypeNode& type = *frame.value.type;
    std::optional<std::string> bytes = fromHex(digits);
    if (!bytes || (type.kind == TypeKind::FixedBytes && bytes->size() != type.size)) {
      return refuseFrame();
    }
    frame.bytes = std::move(*bytes);
    frame.count = 1;
    return true;
  }

  bool wholeNumber(WideInteger value) { return ignores(0) || (begin() && wholeValue(value)); }
  bool wholeValue(WideInteger value) {
    const TypeNode& type = *next_.type;
    if (type.kind == TypeKind::Float) return real(static_cast<double>(value));
    // Beside integers, these two are what `toJson` can only write as numbers.
    const bool fits = type.kind == TypeKind::Signed || type.kind == TypeKind::Unsigned ||
                      (type.kind == TypeKind::Enum && value == 0 && isFlags(type)) ||
                      (type.kind == TypeKind::Time && !formatRfc3339(value, partOf(type)));
    return fits ? integer(value) : wrongType();
  }

  bool integer(WideInteger value) {
    const TypeNode& number = numberOf(*next_.type);
    const auto [least, most] = rangeOf(number);
    if (value < least || value > most) {
      return next_.type->kind == TypeKind::Time ? refuse("is out of range") : wrongType();
    }
    std::string bytes;
    appendVarint(bytes, number.kind == TypeKind::Signed
                            ? protozero::encode_zigzag64(static_cast<std::int64_t>(value))
                            : static_cast<std::uint64_t>(value));
    return finish(bytes);
  }

  bool real(double value) {
    if (next_.type->size == 64)
      return finish({reinterpret_cast<const char*>(&value), sizeof value});
    const auto narrow = static_cast<float>(value);
    if (std::isfinite(value) && !std::isfinite(narrow)) return refuse("is out of range");
    return finish({reinterpret_cast<const char*>(&narrow), sizeof narrow});
  }

  bool time(std::string_view text) {
    const std::optional<WideInteger> count = parseRfc3339(text, partOf(*next_.type));
    return count ? integer(*count) : wrongType();
  }

  bool enumerator(std::string_view names) {
    const TypeNode& type = *next_.type;
    std::uint64_t bits = 0;
    for (std::size_t end = 0; end != std::string_view::npos; names.remove_prefix(end + 1)) {
      end = isFlags(type) ? names.find('|') : std::string_view::npos;
      const std::string_view name = presentName(type, names.substr(0, end));
      const auto found = std::ranges::find(type.enumerators, name, &Enumerator::name);
      if (found == type.enumerators.end()) return wrongType();
      bits |= found->value;
    }
    if (partOf(type).kind == TypeKind::Signed) return integer(static_cast<std::int64_t>(bits));
    return integer(bits);
  }

  bool wrongType() { return refuse("must be " + describeForm(types_, *next_.type)); }
  /// The innermost object or list is wrong as a whole.
  bool refuseFrame() {
    next_ = frames_.back().value;
    frames_.pop_back();
    return wrongType();
  }
  bool tooDeep() { return refuse(fmt::format("is nested more than {} deep", maxJsonNesting)); }

  bool refuse(std::string_view why) {
    std::string path;
    for (const Frame& frame : frames_) {
      if (!frame.isObject) {
        path += fmt::format("[{}]", frame.count);
      } else if (frame.inMember) {
        path += (path.empty() ? "" : ".") + printable(frame.key, shownSize);
      }
    }
    problem = frames_.empty() ? fmt::format("the value {}", why)
                              : fmt::format("field '{}' {}", path, why);
    return false;
  }

  TypeNodes types_;
  UnknownFields unknown_;
  std::vector<Frame> frames_;
  Expected next_;
  bool ignoreNext_ = false;
  int ignoredDepth_ = 0;
};

}  // namespace

Result<std::string> jsonToEncoded(const Schema& type, std::string_view text,
                                  UnknownFields unknown) {
  // The parser would take it for the end, and pass over what follows.
  if (text.find('\0') != std::string_view::npos) {
    return fail(ErrorCode::Invalid, "this is not JSON in UTF-8: it has a zero byte");
  }
  JsonEncoder encoder(type.types(), unknown);
  if (Json::sax_parse(text, &encoder)) return std::move(encoder.encoded);
  return fail(ErrorCode::Invalid, std::move(encoder.problem));
}

}  // namespace perdure::detail
