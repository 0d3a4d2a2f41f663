// One entry of a client's list. A probe is changed only under host_lock(), but for its `phase`.
#pragma once

#include "client/host/modules.h"
#include "client/host/sites.h"
#include "process/mappings.h"
#include "stylet_client.h"

enum probe_phase { PHASE_NOT_RUN, PHASE_RUN, PHASE_FAULTED };

enum callback_role { ON_HIT, ON_RETURN, ON_ABANDON, CALLBACK_ROLES };

// A location, with strings of its own.
struct location {
	dr_probe_addr_t kind;
	char *library, *function;
	uint64_t number; // an address or an offset
};

// A probe at one site.
struct placement {
	struct action action;
	struct probe *probe;
	uint64_t address;
};

struct probe {
	enum probe_phase phase;
	uint64_t callbacks[CALLBACK_ROLES]; // or 0
	enum needs needs;
	uint32_t pouch_bytes;

	unsigned id;
	dr_probe_status_t status;
	char *name, *problem;

	struct location site;
	struct loaded_module *module; // while it is loaded
	VECTOR(struct placement *) placements;
	size_t placed; // so many of them are in use

	// For callbacks in one of the program's own libraries, which may be unloaded.
	bool has_lost_callback;
	char *callback_library;
	uint64_t callback_start, callback_end;
};

// The process's mappings, read when first needed.
struct memory_view {
	mapping_list mappings;
	bool is_read;
};

// Sets the status and the reason for it. Returns false.
bool probe_fail(struct probe *probe, dr_probe_status_t status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

// definition.c: these take a client's description, and fail the probe if that is bad. Not under host_lock().

bool probe_define(struct probe *probe, const dr_probe_desc_t *description);
bool probe_define_returning(struct probe *probe, const stylet_return_probe_t *description);
void probe_free(struct probe *probe);

// placing.c

// Checks the callbacks of a probe that has just been defined.
bool probe_admit(struct probe *probe, struct memory_view *memory);
// Puts it in if it can go in, and updates its status.
void probe_examine(struct probe *probe, struct memory_view *memory);
void probe_remove(struct probe *probe);
void probe_note_load(struct probe *probe, struct loaded_module *module, struct memory_view *memory);
void probe_note_unload(struct probe *probe, struct loaded_module *module);
bool probe_is_refused(const struct probe *probe);

// running.c

struct action probe_action(const struct probe *probe);

// event_log.c

void log_event(const struct probe *probe, uint64_t site, const char *action);
