// From a client's description, any pointer in which may be bad, to a probe.
#include <dlfcn.h>
#include <limits.h>
#include <string.h>

#include "client/footprint/footprint.h"
#include "client/host/core/host.h"
#include "client/host/recovery.h"
#include "client/probes/libraries.h"
#include "client/probes/probe.h"

// Nothing can be mapped outside these.
#define LOWEST_ADDRESS 0x10000UL
#define ADDRESS_LIMIT (1UL << 47)

bool probe_fail(struct probe *probe, dr_probe_status_t status, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *problem;
	if (vasprintf(&problem, format, arguments) < 0)
		problem = NULL;
	va_end(arguments);
	free(probe->problem);
	probe->problem = problem;
	probe->status = status;
	return false;
}

// NULL if it cannot be read, is empty, or has no end.
static char *string_copy(const char *from)
{
	enum { PIECE = 64 };
	char text[PATH_MAX];
	for (size_t at = 0; from && at < sizeof(text); at += PIECE) {
		size_t size = host_safe_copy(text + at, from + at, PIECE);
		if (memchr(text + at, 0, size))
			return text[0] ? text_copy(text) : NULL;
		if (size < PIECE)
			break;
	}
	return NULL;
}

static void location_free(struct location *location)
{
	free(location->library);
	free(location->function);
	*location = (struct location){ 0 };
}

static bool read_location(struct probe *probe, struct location *to, const dr_probe_location_t *from,
			  const char *role)
{
	to->kind = from->type;
	if (from->type == DR_PROBE_ADDR_VIRTUAL) {
		to->number = (uint64_t)from->vaddr;
		return (to->number >= LOWEST_ADDRESS && to->number < ADDRESS_LIMIT) ||
		       probe_fail(probe, DR_PROBE_STATUS_INVALID_VADDR, "the %s cannot be at %#lx", role,
				  to->number);
	}
	bool is_symbol = from->type == STYLET_PROBE_ADDR_SYMBOL && to == &probe->site;
	if (from->type != DR_PROBE_ADDR_LIB_OFFS && from->type != DR_PROBE_ADDR_EXP_FUNC && !is_symbol)
		return probe_fail(probe, DR_PROBE_STATUS_UNSUPPORTED, "a %s's location cannot be of type %d",
				  role, from->type);
	to->library = string_copy(from->exp_func.library);
	if (!to->library && (from->exp_func.library || !is_symbol))
		return probe_fail(probe, DR_PROBE_STATUS_INVALID_LIB, "the %s's library has no readable name",
				  role);
	if (from->type == DR_PROBE_ADDR_LIB_OFFS) {
		to->number = from->lib_offs.offset;
		return true;
	}
	to->function = string_copy(from->exp_func.func);
	if (!to->function)
		probe_fail(probe, DR_PROBE_STATUS_INVALID_FUNC, "the %s's function has no readable name",
			   role);
	return to->function;
}

static bool find_callback(struct probe *probe, const struct location *location)
{
	uint64_t *address = &probe->callbacks[ON_HIT];
	if (location->kind == DR_PROBE_ADDR_VIRTUAL) {
		*address = location->number;
		return true;
	}
	struct error err;
	void *library = library_load(location->library, &err);
	if (!library)
		return probe_fail(probe, DR_PROBE_STATUS_INVALID_LIB, "%s", err.message);
	if (location->kind == DR_PROBE_ADDR_LIB_OFFS) {
		*address = library_address(library, location->number);
		return *address || probe_fail(probe, DR_PROBE_STATUS_INVALID_LIB_OFFS,
					      "%s has no offset %#lx", location->library, location->number);
	}
	// NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a location of this kind has a name
	*address = (uint64_t)dlsym(library, location->function);
	return *address || probe_fail(probe, DR_PROBE_STATUS_INVALID_FUNC, "%s does not export %s",
				      location->library, location->function);
}

static void finish(struct probe *probe, const char *name)
{
	probe->name = string_copy(name) ?: text_copy("");
	for (enum callback_role role = 0; role < CALLBACK_ROLES; role++)
		if (probe->callbacks[role])
			probe->needs |= footprint_of((void *)probe->callbacks[role],
						     role == ON_ABANDON ? GPR_COUNT : RDI)
						.needs;
}

bool probe_define(struct probe *probe, const dr_probe_desc_t *description)
{
	__attribute__((cleanup(location_free))) struct location callback = { 0 };
	if (!read_location(probe, &probe->site, &description->insert_loc, "site") ||
	    !read_location(probe, &callback, &description->callback_func, "callback") ||
	    !find_callback(probe, &callback))
		return false;
	finish(probe, description->name);
	return true;
}

bool probe_define_returning(struct probe *probe, const stylet_return_probe_t *description)
{
	if (!read_location(probe, &probe->site, &description->function, "site"))
		return false;
	if (!description->on_return)
		return probe_fail(probe, DR_PROBE_STATUS_INVALID_VADDR, "on_return is NULL");
	if (description->pouch_size > STYLET_MOST_POUCH_BYTES)
		return probe_fail(probe, DR_PROBE_STATUS_UNSUPPORTED, "a pouch has at most %d bytes",
				  STYLET_MOST_POUCH_BYTES);
	probe->pouch_bytes = ROUND_UP(description->pouch_size, sizeof(uint64_t));
	probe->callbacks[ON_HIT] = (uint64_t)description->on_entry;
	probe->callbacks[ON_RETURN] = (uint64_t)description->on_return;
	probe->callbacks[ON_ABANDON] = (uint64_t)description->on_abandon;
	finish(probe, description->name);
	return true;
}

void probe_free(struct probe *probe)
{
	location_free(&probe->site);
	free(probe->name);
	free(probe->problem);
	free(probe->callback_library);
	// A call may return at any later time. It then looks at its placement, and no further.
	if (!probe->callbacks[ON_RETURN])
		vector_each(placement, &probe->placements)
			free(*placement);
	vector_free(&probe->placements);
	free(probe);
}
