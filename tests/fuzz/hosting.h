// A script's host on shared memory whose parts lie apart, so that ASan sees an access past any of them. It
// takes no orders, so system() and switch_file() do nothing.
#pragma once

#include "rig.h"
#include "script/host/state.h"

struct hosting {
	const struct script *script;
	struct shared_layout layout;
	struct shared_header *shared;
	struct script_host *host;
};

// What a handler finds at address 4096; it can read nothing else.
extern struct cursor pretended_memory;

void hosting_start(struct hosting *hosting, const struct script *script);
void hosting_end(struct hosting *hosting);
// Runs each point of a kind once. One that is meant for a probed process sees a pretended hit.
void hosting_fire(struct hosting *hosting, enum point_kind kind);
void hosting_run(struct hosting *hosting, uint32_t handler);
// Writes the globals as JSON and for Prometheus.
void hosting_export(struct hosting *hosting);

// The sample that scripts name variables of.
struct module *sample_program(void);

enum script_use { TO_RUN, FOR_EXPORT, AS_POINT };

// With small limits, so that loops end soon.
bool compile_for_sample(struct script *script, struct cursor text, enum script_use use);
