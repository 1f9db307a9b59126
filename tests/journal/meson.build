journal_child = executable('journal_child', 'child.cpp', dependencies: journal_dep)
block_journal_test = executable(
  'block_journal_test',
  'commit_log_test.cpp',
  'directory_test.cpp',
  'disk_spy.cpp',
  'disk_test.cpp',
  'erasure_test.cpp',
  'full_disk_test.cpp',
  'lmdb_test.cpp',
  'locks_test.cpp',
  'model.cpp',
  'pages_test.cpp',
  'power_cut_test.cpp',
  'rig.cpp',
  'salvage_test.cpp',
  'secrets.cpp',
  'simulated_test.cpp',
  cpp_args: [
    '-DPERDURE_JOURNAL_CHILD="@0@"'.format(journal_child.full_path()),
    '-DPERDURE_RELEASE_STORE="@0@"'.format(meson.project_source_root() / 'tests/releases/store-1.mdb'),
  ],
  dependencies: [test_dep, testkit_dep],
)
test('journal-layers', find_program('layers_test.py'), args: meson.project_source_root() / 'lib')
test('block-journal', block_journal_test, args: '~[threads]', depends: journal_child, timeout: 180)
test('block-journal-threads', block_journal_test, args: '[threads]', suite: 'threaded', timeout: 180)
