at_least_once_example = executable(
  'at_least_once',
  'at_least_once.cpp',
  cpp_args: quick_to_build,
  dependencies: [perdure_dep, cli11_dep],
)
