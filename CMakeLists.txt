# The one place that knows tcmm's sources and flags. scripts/build.py finds torch and drives it.
cmake_minimum_required(VERSION 3.25)

set(TCMM_VERSION "" CACHE STRING "The version in pyproject.toml")
set(TCMM_TORCH_ROOT "" CACHE PATH "The folder that holds torch's include/ and lib/")
set(TCMM_TORCH_VERSION "" CACHE STRING "torch.__version__")
set(TCMM_TORCH_CUDA "" CACHE STRING "torch.version.cuda")
set(TCMM_ARCHITECTURES "" CACHE STRING "A list of architectures such as 8.0;9.0+PTX")
set(TCMM_DEVICE_CODE real CACHE STRING "real for machine code, or virtual to stop at PTX")
option(TCMM_STRICT_PTXAS "For 9.0, fail on spills, serialised wgmma and an ignored setmaxnreg" ON)
if(NOT TCMM_TORCH_ROOT)
  message(FATAL_ERROR "Configure through `make build` or pip, which find torch.")
endif()

include(cmake/architectures.cmake)
project(tcmm VERSION ${TCMM_VERSION} LANGUAGES CXX CUDA)
include(cmake/dependencies.cmake)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # tcmm_cuda links the runtime that torch loads
list(PREPEND CMAKE_CUDA_COMPILER_LAUNCHER
     sh ${PROJECT_SOURCE_DIR}/cmake/check_ptxas.sh ${TCMM_STRICT_PTXAS})

# A switch must name every enumerator, so that a new one cannot fall into a default.
set(host_flags -O2 -Wall -Wextra -Wno-missing-field-initializers -Werror=switch-enum)
# -std is spelled out because CMake learned nvcc's C++20 only in 3.25.2.
set(device_flags -std=c++20 -O3 --expt-relaxed-constexpr -Xptxas=--warn-on-spills
                 -Xcompiler=-Werror=switch)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:${device_flags}>")
add_compile_definitions(NDEBUG TCMM_HOPPER=${TCMM_HOPPER})
include_directories(csrc)

file(GLOB_RECURSE plan_sources CONFIGURE_DEPENDS csrc/core/*.cpp csrc/plan/*.cpp)
file(GLOB_RECURSE portable_sources CONFIGURE_DEPENDS
     csrc/kernels/*.cu csrc/kernels/*.cpp csrc/runtime/*.cu csrc/runtime/*.cpp)
file(GLOB_RECURSE hopper_sources CONFIGURE_DEPENDS csrc/kernels/wgmma/*.cu csrc/kernels/wgmma/*.cpp)
file(GLOB_RECURSE ops_sources CONFIGURE_DEPENDS csrc/ops/*.cpp)
file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
list(FILTER portable_sources EXCLUDE REGEX "/csrc/kernels/wgmma/")

add_library(tcmm_plan OBJECT ${plan_sources})
add_library(tcmm_portable OBJECT ${portable_sources})
target_link_libraries(tcmm_portable PUBLIC tcmm_cuda)
# nvcc spends seven seconds on any file's headers, which is most of what the small kernels take.
# CMake before 3.31 still compiles them one by one.
set(small_kernels ${portable_sources})
list(FILTER small_kernels INCLUDE REGEX "\\.cu$")
list(FILTER small_kernels EXCLUDE REGEX "/csrc/kernels/(stream|tiled|wmma)/")
set_source_files_properties(${small_kernels} PROPERTIES UNITY_GROUP small_kernels)
set_target_properties(tcmm_portable PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set(torch_free_layers tcmm_plan tcmm_portable)
add_custom_target(tcmm_kernels)
add_dependencies(tcmm_kernels tcmm_portable)
if(TCMM_HOPPER)
  add_library(tcmm_hopper OBJECT ${hopper_sources})
  target_link_libraries(tcmm_hopper PUBLIC tcmm_cuda)
  set_target_properties(tcmm_hopper PROPERTIES CUDA_ARCHITECTURES 90a-${TCMM_DEVICE_CODE})
  list(APPEND torch_free_layers tcmm_hopper)
  add_dependencies(tcmm_kernels tcmm_hopper)
endif()

add_library(tcmm SHARED ${ops_sources})
target_include_directories(tcmm PRIVATE include)
target_compile_definitions(tcmm PRIVATE AT_PER_OPERATOR_HEADERS)
target_link_libraries(tcmm PRIVATE ${torch_free_layers} tcmm_torch)
target_link_options(tcmm PRIVATE LINKER:--no-undefined)
set_target_properties(tcmm PROPERTIES LINKER_LANGUAGE CXX BUILD_WITH_INSTALL_RPATH ON
                                      INSTALL_RPATH "$ORIGIN/../../torch/lib")
# Most of the time that a file of ops/ takes goes to parsing torch's headers.
set_target_properties(tcmm PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)
include(cmake/install.cmake)

if(test_sources)
  enable_testing()
  add_executable(tcmm_tests EXCLUDE_FROM_ALL ${test_sources})
  target_link_libraries(tcmm_tests PRIVATE tcmm_plan)
  add_test(NAME tcmm_tests COMMAND tcmm_tests)
endif()

if(EXISTS ${PROJECT_SOURCE_DIR}/bench/calibrate)
  add_executable(tcmm_measure EXCLUDE_FROM_ALL
                 bench/calibrate/measure.cpp bench/calibrate/case.cpp bench/calibrate/data.cu)
  target_link_libraries(tcmm_measure PRIVATE ${torch_free_layers})
  set_target_properties(tcmm_measure PROPERTIES LINKER_LANGUAGE CXX
                                                BUILD_RPATH /usr/local/cuda/lib64)
  add_library(tcmm_estimates SHARED EXCLUDE_FROM_ALL
              bench/calibrate/estimates.cpp bench/calibrate/case.cpp)
  target_link_libraries(tcmm_estimates PRIVATE tcmm_plan)
endif()
