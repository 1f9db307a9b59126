exactly_once_example = executable(
  'exactly_once',
  'exactly_once.cpp',
  cpp_args: quick_to_build,
  dependencies: [perdure_dep, cli11_dep],
)
