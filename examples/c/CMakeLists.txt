cmake_minimum_required(VERSION 3.16)
project(upscale C)

set(KERNEL_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../../build/espcn"
    CACHE PATH "The folder that `convgen generate specs/espcn.yaml` wrote")
if(NOT EXISTS "${KERNEL_DIR}/espcn.c")
  message(FATAL_ERROR "No espcn.c in ${KERNEL_DIR}. Run: convgen generate specs/espcn.yaml")
endif()

add_library(espcn STATIC "${KERNEL_DIR}/espcn.c")
target_include_directories(espcn PUBLIC "${KERNEL_DIR}")
target_compile_features(espcn PRIVATE c_std_11)
# Optimised in debug builds too, and rounding as it does under `convgen verify`.
target_compile_options(espcn PRIVATE -O2 -ffp-contract=off)

find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  target_link_libraries(espcn PRIVATE OpenMP::OpenMP_C)
endif()

add_executable(upscale upscale.c)
target_link_libraries(upscale PRIVATE espcn)
