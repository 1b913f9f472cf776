include(GNUInstallDirs)

# What `cmake --install` installs. It never writes a config file, so it cannot replace one.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS suifang)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
install(FILES suifang.conf suifang.service DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)
# Chart.js is compiled in, so its licence goes along.
install(FILES /usr/share/doc/libjs-chart.js/copyright TYPE DOC RENAME copyright.chart.js OPTIONAL)

# The program writes these itself, from its command table.
set(made ${CMAKE_CURRENT_BINARY_DIR})
install(CODE "
  execute_process(COMMAND \"$<TARGET_FILE:suifang>\" manual COMMAND gzip -9n
                  OUTPUT_FILE \"${made}/suifang.1.gz\" COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND \"$<TARGET_FILE:suifang>\" completion
                  OUTPUT_FILE \"${made}/suifang.bash\" COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${made}/suifang.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${made}/suifang.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME suifang)

# What only the package adds.
install(FILES suifang.conf DESTINATION /etc/suifang COMPONENT service EXCLUDE_FROM_ALL)
install(FILES suifang.service DESTINATION /lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The suifang maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "health records for hypertension follow-ups")
set(CPACK_PACKAGE_DESCRIPTION "Takes follow-ups from clinics, cuffs and spreadsheets, keeps every
version, and serves histories and reports over HTTP.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL program service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS adduser)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
include(CPack)
