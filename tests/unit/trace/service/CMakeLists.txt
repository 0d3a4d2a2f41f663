stylet_unit_tests(USES trace_service stylet-trace-static FILES service_queue_test.c service_socket_test.c)
