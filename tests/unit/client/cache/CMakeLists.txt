add_library(outline STATIC ${PROJECT_SOURCE_DIR}/src/client/cache/store/outline.c)
stylet_unit_tests(FILES outline_test.c USES outline arch)
