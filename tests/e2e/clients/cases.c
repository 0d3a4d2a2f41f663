// Counts a function's entries and returns for test_cases.py: cases light|heavy MODULE GLOB FILE. The counts
// are in a shared file, so they cover every process, whatever becomes of it.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dr_api.h"
#include "stylet_client.h"

static struct {
	long entries, returns;
} * counts;

static dr_probe_return_t count_entry(dr_mcontext_t *context)
{
	(void)context;
	__atomic_fetch_add(&counts->entries, 1, __ATOMIC_RELAXED);
	return DR_PROBE_RETURN_NORMAL;
}

static dr_probe_return_t count_return(dr_mcontext_t *context, void *pouch)
{
	(void)context;
	(void)pouch;
	__atomic_fetch_add(&counts->returns, 1, __ATOMIC_RELAXED);
	return DR_PROBE_RETURN_NORMAL;
}

// The same by way of the C library, vector registers, a read that faults, and the pouch.
static dr_probe_return_t heavy_entry(dr_mcontext_t *context, void *pouch)
{
	long word;
	char *text = malloc(200);
	snprintf(text, 200, "%100.1f", 1.5);
	*(double *)pouch = strtod(text, NULL);
	free(text);
	return dr_safe_read((void *)8, sizeof(word), &word, NULL) ? DR_PROBE_RETURN_NORMAL
								  : count_entry(context);
}

static dr_probe_return_t heavy_return(dr_mcontext_t *context, void *pouch)
{
	char text[16];
	snprintf(text, sizeof(text), "%g", *(double *)pouch);
	return strcmp(text, "1.5") == 0 ? count_return(context, pouch) : DR_PROBE_RETURN_NORMAL;
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	DR_ASSERT(argc == 5);
	int file = open(argv[4], O_RDWR);
	counts = mmap(NULL, sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	close(file);
	dr_probe_location_t site = { STYLET_PROBE_ADDR_SYMBOL,
				     .exp_func = { (char *)argv[2], (char *)argv[3] } };
	dr_probe_desc_t entries = { .insert_loc = site, .callback_func.vaddr = (app_pc)count_entry };
	stylet_return_probe_t light = { .function = site, .on_return = count_return };
	stylet_return_probe_t heavy = { .function = site,
					.pouch_size = sizeof(double),
					.on_entry = heavy_entry,
					.on_return = heavy_return };
	bool is_light = strcmp(argv[1], "light") == 0;
	dr_register_probes(&entries, is_light);
	stylet_register_return_probes(is_light ? &light : &heavy, 1);
}
