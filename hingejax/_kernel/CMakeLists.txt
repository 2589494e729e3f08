# Builds the kernel, if there is a compiler. Without one, hingejax still installs and works.
cmake_minimum_required(VERSION 3.20)
project(hingejax LANGUAGES NONE)

option(HINGEJAX_STRICT "Warnings are errors, and so is a missing compiler" OFF)
option(HINGEJAX_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  find_package(Python COMPONENTS Interpreter Development.Module)
  # The loops need C++20, and the vector types of GCC and Clang.
  set(CMAKE_CXX_STANDARD 20)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("
    #include <bit>
    using Four = double __attribute__((vector_size(32)));
    int main() { return std::bit_cast<int>(0.0f); }" COMPILER_WILL_DO)
endif()
if(NOT (COMPILER_WILL_DO AND Python_FOUND))
  set(reason "The kernel needs GCC 11 or Clang 14 or later, and Python's headers")
  if(HINGEJAX_STRICT)
    message(FATAL_ERROR "${reason}")
  endif()
  message(WARNING "${reason}. Fits will run on JAX, more slowly.")
  return()
endif()

find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(loops NOMINSIZE NB_SUPPRESS_WARNINGS bindings.cpp bind_newton.cpp bind_sweeps.cpp)
target_compile_options(loops PRIVATE
  -O2 -ftree-vectorize -fopenmp-simd -fno-math-errno -fno-trapping-math -Wall -Wextra -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)  # the part of -O3 that helps, without its long build
  target_compile_options(loops PRIVATE -fvect-cost-model=dynamic -fpeel-loops)
endif()
if(HINGEJAX_STRICT)
  target_compile_options(loops PRIVATE -Werror)
endif()
if(HINGEJAX_SANITIZE)
  target_compile_options(loops PRIVATE -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(loops PRIVATE -fsanitize=address,undefined)
endif()
install(TARGETS loops DESTINATION hingejax/_kernel)
