stylet_unit_tests(FILES signal_frames_test.c USES process)
