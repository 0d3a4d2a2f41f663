// The whole client interface. It is compatible with DynamoRIO's as source.
#pragma once

#include "dr_app.h"
#include "dr_cache_events.h"
#include "dr_defines.h"
#include "dr_events.h"
#include "dr_fragments.h"
#include "dr_ir_decode.h"
#include "dr_ir_disassemble.h"
#include "dr_ir_macros.h"
#include "dr_ir_utils.h"
#include "dr_modules.h"
#include "dr_os_utils.h"
#include "dr_probe.h"
#include "dr_proc.h"
#include "dr_tools.h"

#define DYNAMORIO_API

#ifdef __cplusplus
#define DR_MARK_(name, value)                                          \
	extern "C" {                                                   \
	__attribute__((weak, visibility("default"))) int name = value; \
	}
#else
#define DR_MARK_(name, value) __attribute__((weak, visibility("default"))) int name = value;
#endif

#ifdef DYNAMORIO_STANDALONE
#define _USES_DR_VERSION_ 1191
#else
// A client defines one of these. `argv[0]` is its path.
DR_API void dr_client_main(client_id_t id, int argc, const char *argv[]);
DR_API void dr_init(client_id_t id);
#ifndef STYLET_RUNTIME
DR_MARK_(_USES_DR_VERSION_, 1191) // NOLINT(misc-definitions-in-headers)
#endif
#endif

// At file scope in a client that is also linked statically: makes its use of malloc() and its kin after
// dr_client_main() an error, since it would then be the program's. See dr_allow_unsafe_static_behavior().
#define DR_DISALLOW_UNSAFE_STATIC DR_MARK_(_DR_DISALLOW_UNSAFE_STATIC_, 1)
