saga_example = executable('saga', 'main.cpp', dependencies: perdure_dep)
