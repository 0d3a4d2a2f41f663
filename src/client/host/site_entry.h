// The ways from a trampoline to a site's actions. Each is called with the site's number at SITE_SLOT(%rsp),
// as it is before the call, and keeps to the rule for handlers in protocol/thread.h.
#pragma once

#define SITE_SLOT (-16)
#define SITE_INNER_DROP 136

// How far below a frame another is taken to be on the same stack.
#define SAME_STACK_BYTES (32 << 10)

// These are checked against their definitions in site_hits.c.
#define SITE_STACK_TOP 0x1010
#define SITE_PROGRAM_SP 0x1018
#define SITE_CALLS_TOP 0x1020
#define SITE_CALLS_LIMIT 0x1028
#define THREAD_CONTEXT 40
#define THREAD_HITS 88
#define THREAD_LONE_ACTION 96
#define SITE_ADDRESS 8
#define SITE_NUMBER 24
#define LIST_LONE 0
#define ACTION_QUICK_BEFORE 40
#define ACTION_QUICK_AFTER 48
#define ACTION_LONE_RECORD_BYTES 76
#define ACTION_IS_REMOVED 80
#define QUICK_REQUEST_MARK 0x5d3a
#define RECORD_FRAME 0
#define RECORD_RETURN_ADDRESS 8
#define RECORD_SITE 16
#define RECORD_SIZE_AND_KIND 20
#define RECORD_BYTES 24
#define USUAL_RECORD_BYTES 48
#define CONTEXT_PARTS 8
#define CONTEXT_PARTS_GENERAL 3
#define CONTEXT_PC 152
#define CONTEXT_BYTES 2320
#define CONTEXT_REGISTERS 16
#define CONTEXT_FLAGS 144

#ifndef __ASSEMBLER__
#include "client/host/sites.h"

#pragma GCC visibility push(hidden)

extern const char site_code[], site_at_entry[], site_at_instruction[], site_at_backwards_instruction[],
	site_at_return[], site_code_end[];
extern const char site_lone_faulted[];
// Its start and its size.
extern uint64_t sites_agent_code[2];

// Their halves in C.
void site_entered(struct site *site, dr_mcontext_t *context);
void site_entered_backwards(struct site *site, dr_mcontext_t *context);
void site_returning(struct site *site, dr_mcontext_t *context);
void site_obey(uint32_t request);
void site_remove_lone(void);
void site_yield(void);

#pragma GCC visibility pop
#endif
