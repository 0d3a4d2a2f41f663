#include "dr_api.h"

// The runtime has these names too.
int host, allocate;

int main(void)
{
#ifdef DYNAMORIO_STANDALONE
	void *mutex = dr_mutex_create();
	dr_mutex_lock(mutex);
	bool is_readable = dr_safe_read(NULL, 1, &host, NULL);
	dr_printf("%d %d %d\n", dr_standalone_init() == dr_get_current_drcontext(), dr_mutex_self_owns(mutex),
		  is_readable);
	dr_print_opnd(GLOBAL_DCONTEXT, STDOUT, opnd_create_reg(DR_REG_RAX), "in");
#else
	for (int round = 0; round < 2; round++) {
		if (dr_app_setup_and_start() != 0)
			return 1;
		dr_stats_t stats = { .size = sizeof(stats) };
		dr_app_stop_and_cleanup_with_stats(&stats);
		if (stats.num_threads_created != 1 || stats.peak_num_threads != 1)
			return 2;
	}
#endif
	return 0;
}
