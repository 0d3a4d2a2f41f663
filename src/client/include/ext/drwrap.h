// Wraps and replaces the program's functions, under either engine. A change holds once its call returns, so
// nothing needs flushing.
#pragma once

#include "dr_api.h"
#include "drext.h"

// Calls nest. The last exit undoes all wraps and replacements.
DR_API bool drwrap_init(void);
DR_API void drwrap_exit(void);

// For passes that are ordered against DynamoRIO's drwrap. This one has no pass.
enum {
	DRMGR_PRIORITY_APP2APP_DRWRAP = -500,
	DRMGR_PRIORITY_INSERT_DRWRAP = 500,
	DRMGR_PRIORITY_FAULT_DRWRAP = 500,
};
#define DRMGR_PRIORITY_NAME_DRWRAP "drwrap"

typedef enum {
	DRWRAP_SAFE_READ_RETADDR = 1, // a bad stack gives NULL or false, and no fault
	DRWRAP_SAFE_READ_ARGS = 2,
	DRWRAP_NO_FRILLS = 4,       // a function may have one pair of callbacks only
	DRWRAP_FAST_CLEANCALLS = 8, // always so: only what a callback can touch is saved
} drwrap_global_flags_t;

// Adds to the flags, and says whether that changed them.
DR_API bool drwrap_set_global_flags(drwrap_global_flags_t flags);

// Wrapping

// These choose among DynamoRIO's ways to see a return. Stylet's one way gives what each of them promises.
typedef enum {
	DRWRAP_FLAGS_NONE = 0,
	DRWRAP_UNWIND_ON_EXCEPTION = 1,
	DRWRAP_NO_DYNAMIC_RETADDRS = 2,
	DRWRAP_REPLACE_RETADDR = 4,
} drwrap_wrap_flags_t;

#define DRWRAP_CALLCONV_FLAG_SHIFT 24

typedef enum {
	DRWRAP_CALLCONV_AMD64 = 0x01000000,
	DRWRAP_CALLCONV_MICROSOFT_X64 = 0x02000000,
	DRWRAP_CALLCONV_CDECL = 0x04000000, // all on the stack
	DRWRAP_CALLCONV_STDCALL = DRWRAP_CALLCONV_CDECL,
	DRWRAP_CALLCONV_FASTCALL = 0x05000000, // xcx, xdx
	DRWRAP_CALLCONV_THISCALL = 0x06000000, // xcx
	DRWRAP_CALLCONV_DEFAULT = DRWRAP_CALLCONV_AMD64,
	DRWRAP_CALLCONV_VARARG = DRWRAP_CALLCONV_DEFAULT,
	DRWRAP_CALLCONV_MASK = 0xff000000,
} drwrap_callconv_t;

// One callback may be NULL. The latest pair runs first, both before and after. What `pre` leaves in its
// `user_data` goes to that call's `post`, whose `wrapcxt` is NULL if an exception or longjmp ended the call.
DR_API bool drwrap_wrap(app_pc func, void (*pre)(void *wrapcxt, void **user_data),
			void (*post)(void *wrapcxt, void *user_data));
// With a first value for `user_data`, and wrap flags joined with at most one calling convention.
DR_API bool drwrap_wrap_ex(app_pc func, void (*pre)(void *wrapcxt, void **user_data),
			   void (*post)(void *wrapcxt, void *user_data), void *user_data, uint flags);
// Calls under way get no `post`.
DR_API bool drwrap_unwrap(app_pc func, void (*pre)(void *wrapcxt, void **user_data),
			  void (*post)(void *wrapcxt, void *user_data));
DR_API bool drwrap_is_wrapped(app_pc func, void (*pre)(void *wrapcxt, void **user_data),
			      void (*post)(void *wrapcxt, void *user_data));

// For both callbacks.
DR_API app_pc drwrap_get_drcontext(void *wrapcxt);
DR_API app_pc drwrap_get_func(void *wrapcxt);
DR_API app_pc drwrap_get_retaddr(void *wrapcxt);
// Changes take effect with drwrap_set_mcontext().
DR_API dr_mcontext_t *drwrap_get_mcontext(void *wrapcxt);
DR_API dr_mcontext_t *drwrap_get_mcontext_ex(void *wrapcxt, dr_mcontext_flags_t flags);
DR_API bool drwrap_set_mcontext(void *wrapcxt);

// For `pre`. Arguments count from 0.
DR_API void *drwrap_get_arg(void *wrapcxt, int arg);
DR_API bool drwrap_set_arg(void *wrapcxt, int arg, void *value);
// Returns to the caller at once, with no further `pre` and no `post`.
DR_API bool drwrap_skip_call(void *wrapcxt, void *retval, size_t stdcall_args_size);

// For `post`.
DR_API void *drwrap_get_retval(void *wrapcxt);
DR_API bool drwrap_set_retval(void *wrapcxt, void *value);
// Goes on at the pc and xsp of drwrap_get_mcontext(), after the other `post`s, which can change no more.
DR_API drext_status_t drwrap_redirect_execution(void *wrapcxt);
DR_API bool drwrap_is_redirect_requested(void *wrapcxt);

// Turns a word from the program's stack into the real return address, if it stands for one.
DR_API void drwrap_get_retaddr_if_sentinel(void *drcontext, app_pc *possibly_sentinel);

// The two commonest questions are answered in line, from the start of a `wrapcxt`. Clients do not use these
// names, but their binaries hold this layout.
struct stylet_wrap_head {
	dr_mcontext_t *registers;
	uint stage;
};

enum { STYLET_WRAP_USUAL_PRE = DRWRAP_CALLCONV_AMD64, STYLET_WRAP_POST = 1 };

static inline void *stylet_wrap_arg(void *wrapcxt, int arg)
{
	const struct stylet_wrap_head *head = (const struct stylet_wrap_head *)wrapcxt;
	if (__builtin_expect(!head || head->stage != STYLET_WRAP_USUAL_PRE || (uint)arg > 5, 0))
		return drwrap_get_arg(wrapcxt, arg);
	const dr_mcontext_t *r = head->registers;
	return (void *)(arg == 0   ? r->xdi
			: arg == 1 ? r->xsi
			: arg == 2 ? r->xdx
			: arg == 3 ? r->xcx
			: arg == 4 ? r->r8
				   : r->r9);
}

static inline void *stylet_wrap_retval(void *wrapcxt)
{
	const struct stylet_wrap_head *head = (const struct stylet_wrap_head *)wrapcxt;
	if (__builtin_expect(!head || head->stage != STYLET_WRAP_POST, 0))
		return drwrap_get_retval(wrapcxt);
	return (void *)head->registers->xax;
}

#define drwrap_get_arg(wrapcxt, arg) stylet_wrap_arg(wrapcxt, arg)
#define drwrap_get_retval(wrapcxt) stylet_wrap_retval(wrapcxt)

// Replacing. A function has one replacement of each kind: `override` allows a new one, or NULL to remove it.

// The replacement runs as part of the program, on its stack and with its thread-local data.
DR_API bool drwrap_replace(app_pc original, app_pc replacement, bool override);
DR_API bool drwrap_is_replaced(app_pc func);

// For dr_read_saved_reg() in a native replacement: its `user_data`, and the program's stack pointer.
#define DRWRAP_REPLACE_NATIVE_DATA_SLOT SPILL_SLOT_2
#define DRWRAP_REPLACE_NATIVE_SP_SLOT SPILL_SLOT_3

// The replacement runs as a callback does, and gets the function's arguments, with up to 256 bytes of those
// on the stack. `original` is a function, or without `at_entry` one call or tail jump. A plain replacement
// wins.
DR_API bool drwrap_replace_native(app_pc original, app_pc replacement, bool at_entry, uint stack_adjust,
				  void *user_data, bool override);
DR_API bool drwrap_is_replaced_native(app_pc func);
// DynamoRIO needs this at the end of a native replacement. Here control comes back without it.
DR_API void drwrap_replace_native_fini(void *drcontext);
