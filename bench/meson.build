# A benchmark registers itself (see harness/bench.hpp); they run in the order of these files.
bench_sources = files(
  'harness/bench.cpp',
  'harness/main.cpp',
  'harness/report.cpp',
)
# Asio is headers only, so its source finds it by itself.
bench_sources += files('peers/asio.cpp', 'runtime.cpp')
bench_deps = [
  perdure_dep,
  fmt_dep,
  cli11_dep,
  json_dep,
]
bench_args = []

executable(
  'perdure-bench',
  bench_sources,
  cpp_args: bench_args,
  dependencies: bench_deps,
  override_options: ['unity=off'],
)
