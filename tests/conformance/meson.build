test(
  'conformance',
  executable(
    'conformance_test',
    '../simulation/shared_store.cpp',
    'conformance_test.cpp',
    dependencies: [test_dep, conformance_dep, testkit_dep, postgres_server_dep],
  ),
  suite: 'networked',
  timeout: 300,
)
