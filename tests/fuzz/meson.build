# `./dev fuzz` runs NAME_fuzzer.cpp for each NAME here.
fuzzed = {
  'beanstalk': queue_dep,
  'block': testkit_dep,
  'description': core_dep,
  'export': journal_dep,
  'frame': perdure_dep,
  'http': http_dep,
  'json': json_dep,
  'log': testkit_dep,
  'record': core_dep,
}

fuzzers = []
foreach name, deps : fuzzed
  fuzzers += executable(
    'fuzz-' + name,
    name + '_fuzzer.cpp',
    include_directories: '..',
    dependencies: deps,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
alias_target('fuzzers', fuzzers)
