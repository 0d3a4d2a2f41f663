// The events that need the code cache: registering one selects that engine, so do it in dr_client_main().
// Callbacks run in the reverse order of registration.
#pragma once

#include "dr_defines.h"

// Blocks and traces

typedef enum {
	DR_EMIT_DEFAULT = 0,
	DR_EMIT_STORE_TRANSLATIONS = 1, // they always are, so `translating` is never true
	DR_EMIT_PERSISTABLE = 2,        // a permission that is not used
	DR_EMIT_MUST_END_TRACE = 4,
} dr_emit_flags_t;

// A block is about to run for the first time, or with `for_trace` to be added to a trace. Blocks may overlap,
// and one may be shown again after a flush or by two threads at once. An instruction of the program's that is
// added needs a translation.
DR_API void dr_register_bb_event(dr_emit_flags_t (*func)(void *drcontext, void *tag, instrlist_t *bb,
							 bool for_trace, bool translating));
DR_API bool dr_unregister_bb_event(dr_emit_flags_t (*func)(void *drcontext, void *tag, instrlist_t *bb,
							   bool for_trace, bool translating));

// The blocks keep their own branches, and a label lies between each two. Only small loops get traces, unless
// a client has one of these two events or marks heads, or there is a dump.
DR_API void dr_register_trace_event(dr_emit_flags_t (*func)(void *drcontext, void *tag, instrlist_t *trace,
							    bool translating));
DR_API bool dr_unregister_trace_event(dr_emit_flags_t (*func)(void *drcontext, void *tag, instrlist_t *trace,
							      bool translating));

typedef enum {
	CUSTOM_TRACE_DR_DECIDES,
	CUSTOM_TRACE_END_NOW,
	CUSTOM_TRACE_CONTINUE
} dr_custom_trace_action_t;

// Whether the block at `next_tag` is to be added. Left alone, a trace ends at a branch backwards, an indirect
// branch or a head. It always ends at a system call, a probe, or code that may change.
DR_API void dr_register_end_trace_event(dr_custom_trace_action_t (*func)(void *drcontext, void *tag,
									 void *next_tag));
DR_API bool dr_unregister_end_trace_event(dr_custom_trace_action_t (*func)(void *drcontext, void *tag,
									   void *next_tag));

// Once for each block and trace that was shown, when it has been flushed or the cache ends.
DR_API void dr_register_delete_event(void (*func)(void *drcontext, void *tag));
DR_API bool dr_unregister_delete_event(void (*func)(void *drcontext, void *tag));

// The program's state within a block

typedef struct _dr_fault_fragment_info_t {
	void *tag; // NULL outside the cache
	byte *cache_start_pc;
	bool is_trace;
	bool app_code_consistent;
	instrlist_t *ilist; // always NULL
} dr_fault_fragment_info_t;

typedef struct _dr_restore_state_info_t {
	dr_mcontext_t *mcontext; // what the program will see
	bool raw_mcontext_valid;
	dr_mcontext_t *raw_mcontext;
	dr_fault_fragment_info_t fragment_info;
} dr_restore_state_info_t;

// A signal interrupts a block. The client puts back the registers that its code has taken.
DR_API void dr_register_restore_state_event(void (*func)(void *drcontext, void *tag, dr_mcontext_t *mcontext,
							 bool restore_memory, bool app_code_consistent));
DR_API bool dr_unregister_restore_state_event(void (*func)(void *drcontext, void *tag,
							   dr_mcontext_t *mcontext, bool restore_memory,
							   bool app_code_consistent));
// Such a signal cannot wait, so returning false is a misuse.
DR_API void dr_register_restore_state_ex_event(bool (*func)(void *drcontext, bool restore_memory,
							    dr_restore_state_info_t *info));
DR_API bool dr_unregister_restore_state_ex_event(bool (*func)(void *drcontext, bool restore_memory,
							      dr_restore_state_info_t *info));

// Signals

typedef struct _dr_siginfo_t {
	int sig;
	void *drcontext;
	dr_mcontext_t *mcontext;     // the program's; changes take effect unless the signal is suppressed
	dr_mcontext_t *raw_mcontext; // in the cache; changes take effect if it is
	bool raw_mcontext_valid;
	byte *access_address; // for SIGSEGV and SIGBUS
	bool blocked;
	dr_fault_fragment_info_t fault_fragment_info;
} dr_siginfo_t;

typedef enum {
	DR_SIGNAL_DELIVER,
	DR_SIGNAL_SUPPRESS,
	DR_SIGNAL_BYPASS,   // the default action, whatever the program's
	DR_SIGNAL_REDIRECT, // no handler runs, and the program goes on with `mcontext`
} dr_signal_action_t;

// For each signal that has a handler or would end the process. The first that does not deliver decides.
DR_API void dr_register_signal_event(dr_signal_action_t (*func)(void *drcontext, dr_siginfo_t *siginfo));
DR_API bool dr_unregister_signal_event(dr_signal_action_t (*func)(void *drcontext, dr_siginfo_t *siginfo));

typedef enum {
	DR_XFER_SIGNAL_DELIVERY,
	DR_XFER_SIGNAL_RETURN,
	DR_XFER_CLIENT_REDIRECT,
} dr_kernel_xfer_type_t;

typedef struct _dr_kernel_xfer_info_t {
	dr_kernel_xfer_type_t type;
	const dr_mcontext_t *source_mcontext; // NULL for a redirection
	app_pc target_pc;
	reg_t target_xsp;
	int sig; // for a delivery
} dr_kernel_xfer_info_t;

// The program goes on elsewhere without a branch. dr_get_mcontext() and dr_set_mcontext() reach the target's.
DR_API void dr_register_kernel_xfer_event(void (*func)(void *drcontext, const dr_kernel_xfer_info_t *info));
DR_API bool dr_unregister_kernel_xfer_event(void (*func)(void *drcontext, const dr_kernel_xfer_info_t *info));

// System calls

// A call has the other two events if any filter wants it. The answer for a number is remembered.
DR_API void dr_register_filter_syscall_event(bool (*func)(void *drcontext, int sysnum));
DR_API bool dr_unregister_filter_syscall_event(bool (*func)(void *drcontext, int sysnum));
// If any returns false, the call is skipped and has no event after it.
DR_API void dr_register_pre_syscall_event(bool (*func)(void *drcontext, int sysnum));
DR_API bool dr_unregister_pre_syscall_event(bool (*func)(void *drcontext, int sysnum));
DR_API void dr_register_post_syscall_event(void (*func)(void *drcontext, int sysnum));
DR_API bool dr_unregister_post_syscall_event(void (*func)(void *drcontext, int sysnum));

typedef struct _dr_syscall_result_info_t {
	size_t size; // the caller sets it, and `use_errno`
	bool succeeded;
	reg_t value;
	reg_t high; // always 0
	bool use_high;
	bool use_errno;
	uint errno_value;
} dr_syscall_result_info_t;

// These are for those two events. Parameters count from 0, and are registers, which a change leaves changed.
DR_API reg_t dr_syscall_get_param(void *drcontext, int param_num);
DR_API void dr_syscall_set_param(void *drcontext, int param_num, reg_t new_value);
DR_API void dr_syscall_set_sysnum(void *drcontext, int new_num);
// Before a call, a result is for one that is skipped.
DR_API reg_t dr_syscall_get_result(void *drcontext);
DR_API bool dr_syscall_get_result_ex(void *drcontext, dr_syscall_result_info_t *info);
DR_API void dr_syscall_set_result(void *drcontext, reg_t value);
DR_API bool dr_syscall_set_result_ex(void *drcontext, dr_syscall_result_info_t *info);
// After a call: makes another, with the number and parameters that have been set.
DR_API void dr_syscall_invoke_another(void *drcontext);
