// Any text, read as the JSON of a record that has every kind of field.
#include "core/samples.hpp"
#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/json/json.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace perdure;
  using detail::invariant;
  std::string text(reinterpret_cast<const char*>(data), size);
  // Mutation seldom finds a field's name, so the first byte may ask for the text to be one's value.
  const auto& fields = detail::schemaOf<test::Everything>().types()[0].fields;
  if (size != 0 && data[0] < fields.size())
    text = "{\"" + fields[data[0]] + "\":" + text.substr(1) + "}";

  const auto strict = fromJson<test::Everything>(text);
  const auto lenient = fromJson<test::Everything>(text, UnknownFields::Ignore);
  invariant(lenient || !strict, "ignoring unknown fields refuses nothing more");
  if (!strict) {
    invariant(strict.error().code == ErrorCode::Invalid && detail::isUtf8(strict.error().message),
              "bad JSON is Invalid, with a message that can be shown");
  }
  if (!lenient) return 0;
  // Only sizes are compared: a NaN is unequal to itself, and an unordered set may change order.
  const auto again = fromJson<test::Everything>(toJson(*lenient));
  invariant(again && encode(*again).size() == encode(*lenient).size(),
            "what was read can be written and read again");
  return 0;
}
