test(
  'workflow',
  executable(
    'workflow_test',
    'changes_test.cpp',
    'faults_test.cpp',
    'losers_test.cpp',
    'nodes_test.cpp',
    'rig.cpp',
    'runs_test.cpp',
    'steps_test.cpp',
    'waits_test.cpp',
    dependencies: [test_dep, perdure_dep, postgres_server_dep],
  ),
  timeout: 300,
)
test(
  'workflow-public-api',
  find_program('public_api_test.py'),
  args: meson.project_source_root() / 'lib',
)
