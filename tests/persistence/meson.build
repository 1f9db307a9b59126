test(
  'persistence',
  executable(
    'persistence_test',
    'consuming_test.cpp',
    'delivery_test.cpp',
    'gate_test.cpp',
    'peers_test.cpp',
    'queries_test.cpp',
    'recovery_test.cpp',
    'rig.cpp',
    'schema_test.cpp',
    'settlement_test.cpp',
    'timers_test.cpp',
    'writes_test.cpp',
    dependencies: [test_dep, perdure_dep],
  ),
  timeout: 300,
)
