projection_example = executable('projection', 'projection.cpp', dependencies: perdure_dep)
