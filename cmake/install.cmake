# What the Python package holds beside its modules. The install prefix is the package's folder.
include(CMakePackageConfigHelpers)

list(JOIN TCMM_ARCHITECTURES "\", \"" architectures)
file(CONFIGURE OUTPUT build_info.json CONTENT [[
{
  "version": "@TCMM_VERSION@",
  "torch": "@TCMM_TORCH_VERSION@",
  "cuda": "@TCMM_TORCH_CUDA@",
  "architectures": ["@architectures@"]
}
]] @ONLY)
configure_file(cmake/tcmmConfig.cmake.in tcmmConfig.cmake @ONLY)
write_basic_package_version_file(tcmmConfigVersion.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS tcmm LIBRARY DESTINATION lib)
install(FILES ${PROJECT_BINARY_DIR}/build_info.json DESTINATION lib)
install(DIRECTORY include/ DESTINATION include OPTIONAL)
install(FILES ${PROJECT_BINARY_DIR}/tcmmConfig.cmake ${PROJECT_BINARY_DIR}/tcmmConfigVersion.cmake
        DESTINATION lib/cmake/tcmm)
