# What `make install` lays out, and `make packages` packs. The command finds the tree for C clients beside its own real
# path, so both go under lib/stylet, and an installation can be moved as a whole.
set(home lib/stylet)
install(TARGETS stylet DESTINATION ${home}/bin)
# The modes are stated, since those in the build follow its owner's umask.
install(DIRECTORY ${DR_ROOT} DESTINATION ${home}
	REGEX "/dynamorio/logs$" EXCLUDE
	REGEX "/dynamorio/(.*/)?(bin64/[^/.]*|stylet-host)$"
	PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install(TARGETS stylet-trace stylet-trace-static DESTINATION lib)
install(FILES ${PROJECT_SOURCE_DIR}/src/trace/client/stylet_trace.h DESTINATION include)

set(links ${CMAKE_CURRENT_BINARY_DIR}/links)
file(MAKE_DIRECTORY ${links})
file(CREATE_LINK ../${home}/bin/stylet ${links}/stylet SYMBOLIC)
foreach(name drrun drconfig drinject drnudgeunix drview)
	file(CREATE_LINK ../${home}/dynamorio/bin64/${name} ${links}/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${links}/ DESTINATION bin)
# Where find_package() looks by itself.
file(CREATE_LINK ../stylet/dynamorio/cmake ${CMAKE_CURRENT_BINARY_DIR}/DynamoRIO SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/DynamoRIO DESTINATION lib/cmake)

foreach(name stylet-client stylet-trace)
	configure_file(${name}.pc.in ${name}.pc @ONLY)
	install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endforeach()

add_custom_command(OUTPUT man1/stylet.1 DEPENDS stylet drrun drconfig drinject drnudgeunix drview man-pages
	COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man-pages $<TARGET_FILE:stylet> ${DR_ROOT}/bin64 ${CMAKE_CURRENT_BINARY_DIR}/man1
	VERBATIM)
add_custom_target(man_pages ALL DEPENDS man1/stylet.1)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man1 DESTINATION share/man)
install(FILES stylet.bash DESTINATION share/bash-completion/completions RENAME stylet)
install(FILES stylet.zsh DESTINATION share/zsh/site-functions RENAME _stylet)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/stylet)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples DESTINATION share/doc/stylet)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/src/cli/scripts DESTINATION share/doc/stylet FILES_MATCHING PATTERN *.stp)
