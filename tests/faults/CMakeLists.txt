# The shim is loaded before a sanitizer's runtime and calls into it, so it is built without one.
add_library(faults MODULE allocations.c epoll.c files.c tls.c)
set_target_properties(faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(faults PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(faults PRIVATE -fno-sanitize=all)
add_dependencies(suifang faults)
