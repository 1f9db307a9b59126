block_journal_test = executable(
  'block_journal_test',
  'model.cpp',
  'rig.cpp',
  'simulated_test.cpp',
  dependencies: [test_dep, testkit_dep],
)
test('block-journal', block_journal_test, args: '~[threads]', timeout: 120)
