exactly_once_example = executable(
  'exactly_once',
  'exactly_once.cpp',
  dependencies: [perdure_dep, cli11_dep],
)
