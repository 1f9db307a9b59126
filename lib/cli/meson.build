cli11_dep = dependency('CLI11')
json_dep = dependency('nlohmann_json')

perdure_command = executable(
  'perdure',
  files(
    'main.cpp',
  ),
  cpp_args: '-DPERDURE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [
    cli11_dep,
    json_dep,
    journal_dep,
  ],
  install: true,
)
