test('actor', executable('actor-tests', 'actor_test.cpp', dependencies: [test_dep, perdure_dep]))
