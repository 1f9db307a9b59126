# Only the command uses this, so it is no part of the installed library.
nlohmann_dep = dependency('nlohmann_json')
json_deps = [core_dep, nlohmann_dep]
json_lib = static_library(
  'perdure-json',
  files('detail/to_json.cpp'),
  cpp_args: quiet_fmt,
  dependencies: json_deps,
  kwargs: module_options,
)
json_dep = declare_dependency(link_with: json_lib, dependencies: json_deps)
