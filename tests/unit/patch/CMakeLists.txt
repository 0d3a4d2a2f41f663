add_library(patch_shapes MODULE shapes.S)
set_target_properties(patch_shapes PROPERTIES LINKER_LANGUAGE C)
add_library(patch_live STATIC live.c)
target_link_libraries(patch_live PUBLIC patch)
target_compile_definitions(patch_live PUBLIC SHAPES="$<TARGET_FILE:patch_shapes>")

stylet_unit_tests(
	FILES relocate_differential_test.c plan_shapes_test.c plan_libraries_test.c
	USES patch_live)
add_dependencies(plan_shapes_test patch_shapes)
