// Does nothing. With an argument, it says that it has started.
#include "dr_api.h"

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	(void)argv;
	if (argc > 1)
		dr_printf("started\n");
}
