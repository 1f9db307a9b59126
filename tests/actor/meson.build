test(
  'actor',
  executable(
    'actor-tests',
    'actor_test.cpp',
    'restart_policy_test.cpp',
    dependencies: [test_dep, perdure_dep],
  ),
)
