cmake_minimum_required(VERSION 3.18)
project(Stylet VERSION 0.1.0 LANGUAGES C ASM)

option(STYLET_WERROR "Treat warnings as errors" OFF)
option(STYLET_SANITIZE "Build the controller and the unit tests with ASan and UBSan" OFF)
option(STYLET_TESTS "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
# Most parts also go into the library that C clients live in.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra $<$<BOOL:${STYLET_WERROR}>:-Werror>)
include_directories(src)

add_custom_target(product ALL)
add_subdirectory(src)
add_subdirectory(samples)
if(STYLET_TESTS)
	enable_testing()
	add_subdirectory(tests)
endif()
