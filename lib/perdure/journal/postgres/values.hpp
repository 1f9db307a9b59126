// Values on their way to and from the server, all in its binary format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "perdure/core/time.hpp"

struct pg_result;

namespace perdure::detail::pg {

/// A hash or a random number, stored in a signed column bit for bit.
inline std::int64_t bits(std::uint64_t value) { return static_cast<std::int64_t>(value); }

/// A `text`; plain strings are `bytea`.
struct Text {
  std::string_view value;
};

/// One `bigint`, `bytea` or `text`. It views the strings that it is made from.
class Value {
 public:
  // NOLINTBEGIN(google-explicit-constructor): they are written in lists
  Value(std::int64_t number);
  /// Bounds beyond the largest `bigint` mean the same as it does.
  Value(std::uint64_t number);
  Value(Timestamp time) : Value(static_cast<std::int64_t>(time.time_since_epoch().count())) {}
  Value(std::string_view bytes);
  Value(const std::string& bytes) : Value(std::string_view(bytes)) {}
  Value(Text text);
  // NOLINTEND(google-explicit-constructor)

  unsigned type() const { return type_; }
  std::string_view bytes() const { return isNumber_ ? asBytes(number_) : bytes_; }

 private:
  template <class>
  friend class Array;
  Value(unsigned type, std::string_view bytes) : type_(type), bytes_(bytes) {}
  static std::string_view asBytes(const std::uint64_t& number) {
    return {reinterpret_cast<const char*>(&number), sizeof number};
  }

  unsigned type_;
  bool isNumber_ = false;
  std::uint64_t number_ = 0;  // big-endian
  std::string_view bytes_;
};

/// A `bigint[]` or a `bytea[]`.
template <class Element>
class Array {
 public:
  Array();
  void add(const Value& element);
  bool empty() const { return count_ == 0; }
  /// Holds until the next `add`.
  operator Value() const;  // NOLINT(google-explicit-constructor)

 private:
  std::string encoded_;
  std::uint32_t count_ = 0;
};
using Numbers = Array<std::int64_t>;
using Strings = Array<std::string_view>;

/// The rows of a binary COPY, without its header and trailer.
class CopyRows {
 public:
  void add(std::initializer_list<Value> row);
  std::string_view bytes() const { return encoded_; }
  void clear() { encoded_.clear(); }

 private:
  std::string encoded_;
};

/// One row of an answer. It holds as long as its Rows.
class Row {
 public:
  Row(const pg_result* result, int index) : result_(result), index_(index) {}

  bool isNull(int column) const;
  std::string_view bytes(int column) const;
  /// Any integer or boolean, bit for bit; 0 for null.
  std::uint64_t number(int column) const;
  Timestamp time(int column) const { return Timestamp(Timestamp::duration(bits(number(column)))); }

  // A row is its own iterator.
  Row operator*() const { return *this; }
  void operator++() { ++index_; }
  bool operator==(const Row&) const = default;

 private:
  const pg_result* result_;
  int index_;
};

class Rows {
 public:
  Rows() = default;
  explicit Rows(pg_result* result) : result_(result) {}

  std::size_t size() const;
  int columns() const;
  bool empty() const { return size() == 0; }
  Row begin() const { return {result_.get(), 0}; }
  Row end() const { return {result_.get(), static_cast<int>(size())}; }
  /// Throws if there is none.
  Row front() const;

 private:
  struct Clear {
    void operator()(pg_result* result) const;
  };
  std::unique_ptr<pg_result, Clear> result_;
};

}  // namespace perdure::detail::pg
