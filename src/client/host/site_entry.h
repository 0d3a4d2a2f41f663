// The ways from a trampoline to a site's actions. Each is called with the site's number at SITE_SLOT(%rsp),
// as it is before the call, and keeps to the rule for handlers in agent/thread.h.
#pragma once

#define SITE_SLOT (-16)
#define SITE_INNER_DROP 136

// These are checked against their definitions in site_hits.c.
#define SITE_STACK_TOP 0x1010
#define SITE_PROGRAM_SP 0x1018
#define CONTEXT_BYTES 2320
#define CONTEXT_REGISTERS 16
#define CONTEXT_FLAGS 144

#ifndef __ASSEMBLER__
#include "client/host/sites.h"

#pragma GCC visibility push(hidden)

extern const char site_code[], site_at_entry[], site_at_instruction[], site_at_return[], site_code_end[];

// Their halves in C.
void site_entered(struct site *site, dr_mcontext_t *context);
void site_returning(struct site *site, dr_mcontext_t *context);

#pragma GCC visibility pop
#endif
