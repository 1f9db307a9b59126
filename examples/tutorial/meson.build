tutorial_programs = [
  executable('shop', 'shop.cpp', dependencies: perdure_dep),
  executable('warehouse', 'warehouse.cpp', dependencies: perdure_dep),
]
