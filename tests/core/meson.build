core_tests = executable(
  'core-tests',
  files(
    'enum_test.cpp',
    'hash_chain_test.cpp',
    'inspect_test.cpp',
    'invariant_test.cpp',
    'logger_test.cpp',
    'record_test.cpp',
    'schema_test.cpp',
    'transcode_test.cpp',
  ),
  dependencies: [test_dep, core_dep],
)
test('core', core_tests, args: '~[threaded]')
test('core-threads', core_tests, args: '[threaded]', suite: 'threaded')
