// How a message is weighed, and how the default budget is chosen.
#include <array>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>

#include "perdure/core/detail/footprint.hpp"
#include "perdure/perdure.hpp"
#include "perdure/system/detail/memory_budget.hpp"
#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using detail::heapBytesOf;

struct Plain {
  int number = 0;
  std::string text;
};
struct Nested {
  std::vector<Plain> many;
  std::optional<Plain> maybe;
  std::unique_ptr<Plain> owned;
  std::variant<int, std::string> either;
  std::map<int, std::string> byNumber;
};
class Listed {
 public:
  explicit Listed(std::string text = {}) : text_(std::move(text)) {}
  PERDURE_RECORD("listed", text_);

 private:
  std::string text_;
};

TEST_CASE("a message weighs what it owns") {
  const std::string text(10'000, 'x');
  const auto weighsAbout = [&](const auto& value, std::size_t texts) {
    return heapBytesOf(value) >= texts * text.size() &&
           heapBytesOf(value) < texts * text.size() + 1000;
  };
  CHECK(weighsAbout(Plain{1, text}, 1));
  CHECK(weighsAbout(Listed(text), 1));
  CHECK(weighsAbout(std::deque<std::string>(3, text), 3));
  CHECK(weighsAbout(Nested{{{1, text}, {2, text}},
                           Plain{3, text},
                           std::make_unique<Plain>(Plain{4, text}),
                           text,
                           {{6, text}}},
                    6));
}

struct Derived : Plain {
  std::string more;
};
struct WithArray {
  std::string text;
  int numbers[3];  // NOLINT(modernize-avoid-c-arrays)
};
struct WithUnion {
  std::string text;
  union {
    int number;
    float fraction;
  };
};
struct WithReference {
  std::string text;
  int& number;
};
struct WithFunction {
  std::function<void()> call;
  std::shared_ptr<Plain> shared;
  std::array<std::string, 2> pair;
  unsigned flag : 1;
};

TEST_CASE("a struct that cannot be taken apart can still be a message") {
  int number = 0;
  CHECK(heapBytesOf(Derived{}) < 100);
  CHECK(heapBytesOf(WithArray{}) < 100);
  CHECK(heapBytesOf(WithUnion{}) < 100);
  CHECK(heapBytesOf(WithReference{"", number}) < 100);
  CHECK(heapBytesOf(WithFunction{}) < 100);
}

TEST_CASE("the default budget respects the limit of a cgroup, or of one above it") {
  const TempDir root;
  const auto write = [&](const std::string& path, const std::string& text) {
    const std::filesystem::path file = root / path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text;
  };
  const std::size_t machine = detail::usableMemory(root.path());
  CHECK(machine > std::size_t{100} << 20);
  SECTION("version 2") {
    write("proc/self/cgroup", "0::/system.slice/shop.service\n");
    write("sys/fs/cgroup/system.slice/shop.service/memory.max", "max\n");
    CHECK(detail::usableMemory(root.path()) == machine);
    write("sys/fs/cgroup/system.slice/memory.max", "40000000\n");
  }
  SECTION("version 1, in a container that sees only its own group") {
    write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "40000000\n");
  }
  CHECK(detail::defaultMemoryBudget(8, detail::usableMemory(root.path())) == 10'000'000);
}

TEST_CASE("a system takes the default budget, and refuses one that is of no use") {
  CHECK(must(System::start({}))->metrics().memoryLimitBytes ==
        detail::defaultMemoryBudget(1, detail::usableMemory()));
  CHECK(failsWith(System::start({.limits = {.memory = 512}}), ErrorCode::Invalid, "limits.memory"));
}

}  // namespace
}  // namespace perdure::test
