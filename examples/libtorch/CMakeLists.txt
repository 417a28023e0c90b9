# cmake -S examples/libtorch -B out -DCMAKE_PREFIX_PATH=<the installed torch_tcmm folder>
cmake_minimum_required(VERSION 3.18)
project(tcmm_example LANGUAGES CXX)

find_package(tcmm REQUIRED)

add_executable(example main.cpp)
target_link_libraries(example PRIVATE tcmm::tcmm)
