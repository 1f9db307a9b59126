test(
  'http',
  executable(
    'http-test',
    'client_test.cpp',
    'exposed_test.cpp',
    'json_test.cpp',
    'runs_test.cpp',
    'server_test.cpp',
    dependencies: [test_dep, http_dep, testkit_dep],
  ),
  timeout: 120,
)

http_tool_args = [
  '-DPERDURE_MAKE_CERTIFICATES="@0@"'.format(make_certificates),
  '-DPERDURE_WITH_TLS=@0@'.format(openssl_dep.found().to_int()),
]
foreach name : ['curl', 'promtool']
  program = find_program(name, required: false)
  # Without it the tests that need it fail, by this name.
  http_tool_args += '-DPERDURE_@0@="@1@"'.format(
    name.to_upper(),
    program.found() ? program.full_path() : name,
  )
endforeach
# Debian has no validator of OpenAPI 3.1. This one is on PyPI and conda-forge.
openapi_validator = find_program('openapi-spec-validator', required: false)
if openapi_validator.found()
  http_tool_args += '-DPERDURE_OPENAPI_VALIDATOR="@0@"'.format(openapi_validator.full_path())
endif

test(
  'http-tools',
  executable(
    'http-tools-test',
    'tools_test.cpp',
    cpp_args: http_tool_args,
    dependencies: [test_dep, http_dep],
  ),
  suite: 'networked',
  timeout: 120,
)
