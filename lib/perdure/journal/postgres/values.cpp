#include "perdure/journal/postgres/values.hpp"

#include <endian.h>
#include <libpq-fe.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include "perdure/journal/detail/store_failure.hpp"

namespace perdure::detail::pg {
namespace {

// From the catalogue pg_type, where they never change.
constexpr unsigned byteaOid = 17;
constexpr unsigned bigintOid = 20;
constexpr unsigned textOid = 25;
constexpr unsigned byteaArrayOid = 1001;
constexpr unsigned bigintArrayOid = 1016;

constexpr std::size_t arrayCountOffset = 12;

void appendWord(std::string& out, std::uint32_t word) {
  word = htobe32(word);
  out.append(reinterpret_cast<const char*>(&word), sizeof word);
}

void appendField(std::string& out, const Value& value) {
  const std::string_view bytes = value.bytes();
  appendWord(out, static_cast<std::uint32_t>(bytes.size()));
  out.append(bytes);
}

}  // namespace

Value::Value(std::int64_t number)
    : type_(bigintOid), isNumber_(true), number_(htobe64(static_cast<std::uint64_t>(number))) {}
Value::Value(std::uint64_t number)
    : Value(bits(std::min<std::uint64_t>(number, std::numeric_limits<std::int64_t>::max()))) {}
Value::Value(std::string_view bytes) : Value(byteaOid, bytes) {}
Value::Value(Text text) : Value(textOid, text.value) {}

template <class Element>
Array<Element>::Array() {
  // One dimension, no nulls, the type of the elements, their count, the first index.
  for (const unsigned word : {1U, 0U, std::is_integral_v<Element> ? bigintOid : byteaOid, 0U, 1U}) {
    appendWord(encoded_, word);
  }
}

template <class Element>
void Array<Element>::add(const Value& element) {
  appendField(encoded_, element);
  const std::uint32_t count = htobe32(++count_);
  std::memcpy(encoded_.data() + arrayCountOffset, &count, sizeof count);
}

template <class Element>
Array<Element>::operator Value() const {
  return {std::is_integral_v<Element> ? bigintArrayOid : byteaArrayOid, encoded_};
}

template class Array<std::int64_t>;
template class Array<std::string_view>;

void CopyRows::add(std::initializer_list<Value> row) {
  encoded_.push_back('\0');
  encoded_.push_back(static_cast<char>(row.size()));
  for (const Value& value : row) appendField(encoded_, value);
}

bool Row::isNull(int column) const { return PQgetisnull(result_, index_, column) != 0; }

std::string_view Row::bytes(int column) const {
  return {PQgetvalue(result_, index_, column),
          static_cast<std::size_t>(PQgetlength(result_, index_, column))};
}

std::uint64_t Row::number(int column) const {
  std::uint64_t number = 0;
  for (const char byte : bytes(column)) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

std::size_t Rows::size() const { return static_cast<std::size_t>(PQntuples(result_.get())); }

int Rows::columns() const { return PQnfields(result_.get()); }

Row Rows::front() const {
  if (empty()) throw StoreFailure(ErrorCode::Corrupt, "a row of the PostgreSQL journal is missing");
  return begin();
}

void Rows::Clear::operator()(pg_result* result) const { PQclear(result); }

}  // namespace perdure::detail::pg
