// Marks on the paths that only a fault, a race or a limit leads to.
//
// A simulation that passes says nothing about a path that it never took. Each such path therefore
// calls `probe<"module: what happened">()`, and the soak lists the probes that no seed reached.
// Naming a probe anywhere in the program registers it before `main`, so no list of them is kept.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>

namespace perdure::detail {

class Probe {
 public:
  /// `name` lasts as long as the program.
  explicit Probe(std::string_view name) noexcept;
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  void hit() { hits_.fetch_add(1, std::memory_order_relaxed); }
  /// How often each probe of the program has been reached, by name.
  static std::map<std::string_view, std::uint64_t> counts();

 private:
  std::string_view name_;
  const Probe* next_;
  std::atomic<std::uint64_t> hits_ = 0;
};

template <std::size_t size>
struct ProbeName {
  constexpr ProbeName(const char (&literal)[size]) { std::copy_n(literal, size, text.begin()); }
  std::array<char, size> text{};
};

template <ProbeName name>
inline Probe probeNamed(name.text.data());

/// Costs one atomic addition, so keep it off the path of every message.
template <ProbeName name>
void probe() {
  probeNamed<name>.hit();
}

}  // namespace perdure::detail
