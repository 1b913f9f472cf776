# Every fuzz_*.c is one libFuzzer program. scripts/fuzz builds and runs them.
file(GLOB programs CONFIGURE_DEPENDS fuzz_*.c)
add_library(fuzz_support STATIC support_intake.c support_reader.c ../unit/rows_dump.c)
target_link_libraries(fuzz_support PUBLIC suifang_ingest)

foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE fuzz_support)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
