# Every test_*.c is one cmocka program. The other files here are support that they share.
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
file(GLOB programs CONFIGURE_DEPENDS test_*.c)
file(GLOB support CONFIGURE_DEPENDS *.c)
list(FILTER support EXCLUDE REGEX "/test_[^/]*$")

add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC ${TOP_LAYER} PkgConfig::cmocka)
target_compile_definitions(test_support PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
