cmake_minimum_required(VERSION 3.16)
project(bank CXX)

find_package(perdure 0.2 REQUIRED)
add_executable(bank bank.cpp)
target_link_libraries(bank PRIVATE perdure::perdure)
