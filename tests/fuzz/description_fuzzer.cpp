// Any bytes as a type's description, and then as a value of that type.
#include <fuzzer/FuzzedDataProvider.h>

#include "core/samples.hpp"
#include "perdure/core/detail/inspect.hpp"
#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/schema_table.hpp"

namespace perdure::detail {
namespace {

/// Random bytes are seldom a description, so most inputs edit the nodes of a real one.
std::string editedDescription(FuzzedDataProvider& input) {
  const auto real = schemaOf<test::Everything>().types();
  std::vector<TypeNode> types(real.begin(), real.end());
  for (auto edits = input.ConsumeIntegralInRange(0, 4); edits > 0; --edits) {
    auto& type = types[input.ConsumeIntegralInRange<std::size_t>(0, types.size() - 1)];
    const auto number = input.ConsumeIntegral<std::uint8_t>();
    switch (input.ConsumeIntegralInRange(0, 4)) {
      case 0:
        type.kind = TypeKind{number};
        break;
      case 1:
        type.size = number;
        break;
      case 2:
        type.parts.push_back(number);
        break;
      case 3:
        if (!type.parts.empty()) type.parts.back() = number;
        break;
      default:
        if (!type.fields.empty()) swap(type.fields[0], type.fields[number % type.fields.size()]);
    }
  }
  std::string description = "\x01";
  encodeTo(description, types);
  return description;
}

void tryDescription(FuzzedDataProvider input) {
  const auto description =
      input.ConsumeBool() ? input.ConsumeRandomLengthString() : editedDescription(input);
  const auto value = input.ConsumeRemainingBytesAsString();

  SchemaTable table(std::size_t{16} << 20U);
  const auto interned = table.intern(description);
  if (!interned) return;
  const auto& schema = **interned;
  invariant(schema.description() == description, "a description has one form");

  ValueVisitor nobody;
  const auto inspected = inspect(schema, value, nobody);
  invariant(inspected || inspected.error().code == ErrorCode::Corrupt, "bad bytes are Corrupt");

  const auto& ours = schemaOf<test::Everything>();
  const bool readable = checkReadable(schema, ours).has_value();
  invariant(readable || !checkMatches(schema, ours), "what matches is readable");
}

}  // namespace
}  // namespace perdure::detail

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  perdure::detail::tryDescription(FuzzedDataProvider(data, size));
  return 0;
}
