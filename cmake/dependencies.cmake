# tcmm_cuda and tcmm_torch, made from folders. find_package(Torch) would override the architectures,
# and NVIDIA's wheels hold only versioned library names, which find_package(CUDAToolkit) misses.
string(REGEX MATCH "^[0-9]+" cuda_major ${TCMM_TORCH_CUDA})
cmake_path(SET wheels NORMALIZE ${TCMM_TORCH_ROOT}/../nvidia)
set(cuda_folders ${wheels}/cu${cuda_major} ${wheels}/cuda_runtime ${wheels}/cublas)

add_library(tcmm_cuda INTERFACE)
target_include_directories(tcmm_cuda SYSTEM INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
foreach(name cudart cublas)
  find_library(${name}_library lib${name}.so.${cuda_major} NO_CACHE REQUIRED PATH_SUFFIXES lib
               HINTS ${cuda_folders} ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  target_link_libraries(tcmm_cuda INTERFACE ${${name}_library})
endforeach()

add_library(tcmm_torch INTERFACE)
target_include_directories(tcmm_torch SYSTEM INTERFACE ${TCMM_TORCH_ROOT}/include
                           ${TCMM_TORCH_ROOT}/include/torch/csrc/api/include)
foreach(name c10 c10_cuda torch_cpu torch_cuda)
  target_link_libraries(tcmm_torch INTERFACE ${TCMM_TORCH_ROOT}/lib/lib${name}.so)
endforeach()
# ATen's CUDA headers include cuSPARSE's and cuSOLVER's, which a minimal toolkit lacks.
target_compile_options(tcmm_torch INTERFACE -idirafter${wheels}/cu${cuda_major}/include)
