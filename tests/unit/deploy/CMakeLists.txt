stylet_unit_tests(USES deploy FILES deploy_settings_test.c)
