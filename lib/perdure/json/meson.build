json_deps = [core_dep, nlohmann_dep]
json_lib = static_library(
  'perdure-json',
  files('detail/forms.cpp', 'detail/from_json.cpp', 'detail/json_schema.cpp', 'detail/to_json.cpp'),
  cpp_args: quiet_fmt,
  dependencies: json_deps,
  kwargs: module_options,
)
json_dep = declare_dependency(link_with: json_lib, dependencies: json_deps)
modules += json_lib
