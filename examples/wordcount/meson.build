wordcount_example = executable(
  'wordcount',
  'main.cpp',
  'text_file.cpp',
  dependencies: [perdure_dep, cli11_dep, xxhash_dep],
)
wordcount_demo = meson.current_source_dir() / 'demo.sh'
