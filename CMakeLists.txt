cmake_minimum_required(VERSION 3.22)
project(suifang VERSION 1.0.0 LANGUAGES C)

set(SUIFANG_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(SUIFANG_TESTS "Build the unit tests, which need cmocka" OFF)
option(SUIFANG_FUZZ "Build the fuzz targets, which need clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Assertions stay on in releases: stopping is better than storing a record that a bug has touched.
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
set(CMAKE_C_FLAGS_DEBUG "-Og -g")
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Werror -fstack-protector-strong)
if(SUIFANG_SANITIZE)
  add_compile_options(-fsanitize=${SUIFANG_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SUIFANG_SANITIZE})
endif()
if(SUIFANG_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/layers.cmake)

# Each layer may use only those before it.
add_layer(base PACKAGES libutf8proc libxxhash LIBRARIES Threads::Threads m)
add_layer(schema PACKAGES jansson)
add_layer(store PACKAGES lmdb libcrypto libzstd liblz4)
add_layer(index)
add_layer(ingest PACKAGES uchardet libzip expat freexl LIBRARIES csv)
add_layer(query PACKAGES sqlite3 xlsxwriter)
add_layer(api PACKAGES libmicrohttpd)
file(GLOB openapi_files CONFIGURE_DEPENDS api/openapi/*.json)
embed_files(api openapi_files ${openapi_files})
target_compile_definitions(suifang_api PUBLIC SUIFANG_VERSION="${PROJECT_VERSION}")
add_layer(cli PACKAGES libcurl)

if(EXISTS ${PROJECT_SOURCE_DIR}/cli/main.c)
  add_executable(suifang cli/main.c)
  target_link_libraries(suifang PRIVATE ${TOP_LAYER})
endif()

if(SUIFANG_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
if(SUIFANG_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
