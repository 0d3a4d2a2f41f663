set(samples ${CMAKE_CURRENT_SOURCE_DIR}/samples)
file(GLOB sample_sources CONFIGURE_DEPENDS samples/*)
add_custom_command(
	OUTPUT libsample.so libsample-stripped.so libtextrel.so program go-program go-program-stripped
	COMMAND gcc -O2 -fipa-cp-clone -shared -fPIC -o libsample.so ${samples}/library.c
		-Wl,--version-script=${samples}/library.map,-soname,libsample.so.1,-z,pack-relative-relocs
		-Wl,-rpath,/opt/sample
	COMMAND strip -o libsample-stripped.so libsample.so
	COMMAND gcc -shared -Wl,-z,notext -o libtextrel.so ${samples}/text_relocation.S
	COMMAND g++ -O1 -fno-pie -no-pie -o program ${samples}/program.cc
	COMMAND ${CMAKE_COMMAND} -E env GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache CGO_ENABLED=0
		go build -o go-program ${samples}/program.go
	COMMAND strip -o go-program-stripped go-program
	DEPENDS ${sample_sources}
	VERBATIM)
add_library(symbols_support STATIC support.c libsample.so)
target_link_libraries(symbols_support PUBLIC symbols)
target_compile_definitions(symbols_support PUBLIC SAMPLES="${CMAKE_CURRENT_BINARY_DIR}/")

stylet_unit_tests(FILES module_test.c module_match_test.c module_damage_test.c USES symbols_support)
