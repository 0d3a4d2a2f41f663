// Takes things until it is refused, and prints how many it got.
#include "dr_api.h"
#include "drmgr.h"
#include "drwrap.h"
#include "drx.h"
#include "stylet_client.h"

enum { GIVING_UP = 10000 };

static dr_probe_return_t on_return(dr_mcontext_t *context, void *pouch)
{
	(void)context, (void)pouch;
	return DR_PROBE_RETURN_NORMAL;
}

static bool has_pouch_of(size_t size)
{
	stylet_return_probe_t probe = { .function.vaddr = stylet_find_function(NULL, "relay"),
					.pouch_size = size,
					.on_return = on_return };
	stylet_register_return_probes(&probe, 1);
	return probe.status != DR_PROBE_STATUS_UNSUPPORTED;
}

// Each is a different callback.
static bool wraps_once_more(app_pc function, size_t count)
{
	static byte *returns;
	if (!returns)
		returns = dr_nonheap_alloc(GIVING_UP, DR_MEMPROT_READ | DR_MEMPROT_WRITE | DR_MEMPROT_EXEC);
	returns[count] = 0xc3;
	return drwrap_wrap(function, (void (*)(void *, void **))(returns + count), NULL);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argc, (void)argv;
	size_t wraps = 0, fields = 0, buffers = 0, pouch = 0;
	drmgr_init();
	drwrap_init();
	drx_init();
	app_pc target = stylet_find_function(NULL, "target");
	while (wraps < GIVING_UP && wraps_once_more(target, wraps))
		wraps++;
	while (buffers < GIVING_UP && drx_buf_create_circular_buffer(4096))
		buffers++;
	while (fields < GIVING_UP && drmgr_register_tls_field() >= 0)
		fields++;
	while (pouch < GIVING_UP && has_pouch_of(pouch + 256))
		pouch += 256;
	dr_printf("%zu %zu %zu %zu\n", wraps, fields, buffers, pouch);
}
