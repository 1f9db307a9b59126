// The integers and strings that stored values are made of.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <protozero/buffer_string.hpp>
#include <protozero/exception.hpp>
#include <protozero/varint.hpp>
#include <string>
#include <string_view>

#include "perdure/core/time.hpp"
#include "perdure/journal/embedded/key_value.hpp"

namespace perdure::detail::blocks {

static_assert(std::endian::native == std::endian::little, "the stored format is little-endian");

[[noreturn]] void corrupt(std::string message);

inline bool isDamage(const StoreFailure& failure) {
  return failure.error().code == ErrorCode::Corrupt &&
         failure.effect() == StoreFailure::Effect::NotStored;
}

/// Runs `step`. False if it met damage; other failures pass through.
template <class F>
bool unlessDamaged(F step) {
  try {
    step();
    return true;
  } catch (const StoreFailure& failure) {
    if (!isDamage(failure)) throw;
    return false;
  }
}

/// What `read` gives, unless it meets damage. Assigning to a variable within `unlessDamaged` will
/// not do: g++ 12 can drop the variable's earlier value, as if the call could not throw.
template <class F>
std::optional<std::invoke_result_t<F>> readUnlessDamaged(F read) {
  std::optional<std::invoke_result_t<F>> value;
  unlessDamaged([&] { value.emplace(read()); });
  return value;
}

std::uint64_t hash(std::string_view bytes, std::uint64_t seed = 0);

template <class T>
T load(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void addFixed(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

inline void addNumber(std::string& out, std::uint64_t value) {
  protozero::add_varint_to_buffer(&out, value);
}

inline void addText(std::string& out, std::string_view text) {
  addNumber(out, text.size());
  out.append(text);
}

inline std::uint64_t toNumber(Timestamp time) {
  return static_cast<std::uint64_t>(time.time_since_epoch().count());
}

inline Timestamp toTime(std::uint64_t number) {
  return Timestamp(Timestamp::duration(static_cast<std::int64_t>(number)));
}

/// Takes fields off the front of stored bytes. Throws Corrupt rather than pass their end.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  bool atEnd() const { return rest_.empty(); }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) corrupt("a stored value is cut short");
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <class T>
  T fixed() {
    return load<T>(take(sizeof(T)).data());
  }
  std::uint64_t number() {
    // Most have one byte.
    if (rest_.empty() || static_cast<unsigned char>(rest_.front()) >= 0x80) return longNumber();
    return static_cast<unsigned char>(take(1).front());
  }
  std::string_view text() { return take(number()); }

 private:
  std::uint64_t longNumber() {
    const char* next = rest_.data();
    try {
      const std::uint64_t value = protozero::decode_varint(&next, next + rest_.size());
      rest_.remove_prefix(static_cast<std::size_t>(next - rest_.data()));
      return value;
    } catch (const protozero::exception&) {
      corrupt("a stored number is malformed");
    }
  }

  std::string_view rest_;
};

}  // namespace perdure::detail::blocks
