#include "client/ext/drwrap/functions.h"

#include <Zydis/Zydis.h>
#include <search.h>
#include <string.h>

#include "client/footprint/footprint.h"
#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "client/host/modules.h"
#include "client/host/recovery.h"

// Probes come first, and see the call as the program made it.
enum { PRIORITY_WRAP = 100, PRIORITY_REPLACE, PRIORITY_REPLACE_NATIVE };
enum { MOST_WRAPS = 256 };

enum replacement_kind { PLAIN, NATIVE, REPLACEMENT_KINDS };

struct wrapped {
	uint64_t address;
	struct wrapping *wrapping;
	struct replacement *replacements[REPLACEMENT_KINDS];
};

drwrap_global_flags_t wrap_flags;
// Under host_lock().
static void *functions; // a tsearch() tree
static int users;

static int compare_addresses(const void *a, const void *b)
{
	uint64_t first = ((const struct wrapped *)a)->address, second = ((const struct wrapped *)b)->address;
	return first < second ? -1 : first > second;
}

static struct wrapped *wrapped_find(app_pc address)
{
	struct wrapped **found =
		tfind(&(struct wrapped){ .address = (uint64_t)address }, &functions, compare_addresses);
	return found ? *found : NULL;
}

static struct wrapped *wrapped_at(app_pc address)
{
	struct wrapped *function = wrapped_find(address);
	if (!function) {
		function = allocate(1, sizeof(*function));
		function->address = (uint64_t)address;
		tsearch(function, &functions, compare_addresses);
	}
	return function;
}

static bool is_code(uint64_t address)
{
	const struct loaded_module *module = modules_holding(address);
	uint protection;
	return (module && module->file && module_function_at(module->file, address - module->bias)) ||
	       (dr_query_memory((byte *)address, NULL, NULL, &protection) && (protection & DR_MEMPROT_EXEC));
}

static bool put_in(uint64_t address, struct action *action)
{
	struct error err;
	const char *obstacle = is_code(address) ? sites_add(address, action) : "it is not executable";
	if (!obstacle && !sites_commit(&err)) {
		sites_remove(action);
		obstacle = err.message;
	}
	if (obstacle)
		host_tell(SEVERITY_INFORMATION, "drwrap cannot take hold of %#lx: %s", address, obstacle);
	return !obstacle;
}

static void take_out(struct action *action)
{
	struct error err;
	sites_remove(action);
	sites_commit(&err);
}

// Wraps

static bool is_on(const struct wrapping *wrapping)
{
	for (uint32_t i = 0; wrapping && i < wrapping->count; i++)
		if (wrapping->wraps[i]->is_on)
			return true;
	return false;
}

static void turn_off(struct wrapping *wrapping)
{
	for (uint32_t i = 0; i < wrapping->count; i++)
		__atomic_store_n(&wrapping->wraps[i]->is_on, false, __ATOMIC_RELAXED);
}

static void wrapping_unloaded(struct action *action)
{
	struct wrapping *wrapping = (struct wrapping *)action;
	turn_off(wrapping);
	struct wrapped *function = wrapped_find((app_pc)wrapping->address);
	if (function)
		function->wrapping = NULL;
}

static void tell_of_fault(void *user)
{
	struct wrapping *wrapping = user;
	host_lock();
	struct wrapped *function = wrapped_find((app_pc)wrapping->address);
	bool was_on = function && is_on(function->wrapping);
	if (was_on) {
		turn_off(function->wrapping);
		take_out(&function->wrapping->action);
	}
	host_unlock();
	if (was_on)
		host_tell(SEVERITY_WARNING, "a drwrap callback faulted, so %#lx is no longer wrapped",
			  wrapping->address);
}

static void wrapping_faulted(struct action *action)
{
	thread_call_freely(tell_of_fault, action);
}

static struct wrap *wrap_find(const struct wrapped *function, const struct wrap *like)
{
	const struct wrapping *wrapping = function ? function->wrapping : NULL;
	for (uint32_t i = 0; wrapping && i < wrapping->count; i++)
		if (wrapping->wraps[i]->pre == like->pre && wrapping->wraps[i]->post == like->post)
			return wrapping->wraps[i];
	return NULL;
}

static struct wrapping *wrapping_with(const struct wrapped *function, struct wrap *wrap, enum needs needs)
{
	const struct wrapping *old = function->wrapping;
	struct wrapping *wrapping =
		allocate(1, sizeof(*wrapping) + ((old ? old->count : 0) + 1) * sizeof(struct wrap *));
	wrapping->address = function->address;
	wrapping->wraps[wrapping->count++] = wrap;
	for (uint32_t i = 0; old && i < old->count; i++)
		wrapping->wraps[wrapping->count++] = old->wraps[i];
	wrapping->action = (struct action){ .faulted = wrapping_faulted,
					    .unloaded = wrapping_unloaded,
					    .pouch_bytes = wrapping->count * sizeof(struct wrap_call),
					    .priority = PRIORITY_WRAP,
					    .needs = needs | (old ? old->action.needs : 0) };
	wrapping_set_functions(wrapping, wrap->post || (old && old->action.after));
	return wrapping;
}

static bool add_wrap(struct wrapped *function, const struct wrap *wanted, enum needs needs)
{
	struct wrapping *old = function->wrapping;
	struct wrap *wrap = wrap_find(function, wanted);
	bool was_on = is_on(old);
	if ((wrap_flags & DRWRAP_NO_FRILLS) && was_on && !(wrap && wrap->is_on))
		return false;
	if (wrap) {
		wrap->user_data = wanted->user_data;
		wrap->convention = wanted->convention;
		if (!was_on && !put_in(function->address, &old->action))
			return false;
		__atomic_store_n(&wrap->is_on, true, __ATOMIC_RELEASE);
		return true;
	}
	if (old && old->count == MOST_WRAPS)
		return false;
	wrap = memcpy(allocate(1, sizeof(*wrap)), wanted, sizeof(*wrap));
	struct wrapping *wrapping = wrapping_with(function, wrap, needs);
	if (was_on)
		sites_remove(&old->action);
	if (put_in(function->address, &wrapping->action)) {
		function->wrapping = wrapping;
		return true;
	}
	if (was_on)
		put_in(function->address, &old->action);
	free(wrapping);
	free(wrap);
	return false;
}

DR_API bool drwrap_wrap_ex(app_pc func, void (*pre)(void *wrapcxt, void **user_data),
			   void (*post)(void *wrapcxt, void *user_data), void *user_data, uint flags)
{
	const uint known = DRWRAP_UNWIND_ON_EXCEPTION | DRWRAP_NO_DYNAMIC_RETADDRS | DRWRAP_REPLACE_RETADDR;
	struct wrap wrap = { pre, post, user_data, flags & DRWRAP_CALLCONV_MASK ?: DRWRAP_CALLCONV_DEFAULT,
			     true };
	bool is_x86 =
		wrap.convention <= DRWRAP_CALLCONV_MICROSOFT_X64 ||
		(wrap.convention >= DRWRAP_CALLCONV_CDECL && wrap.convention <= DRWRAP_CALLCONV_THISCALL);
	if (!func || (!pre && !post) || !is_x86 || (flags & ~DRWRAP_CALLCONV_MASK & ~known))
		return false;
	enum needs needs = (pre ? footprint_of(pre, GPR_COUNT).needs : 0) |
			   (post ? footprint_of(post, GPR_COUNT).needs : 0);
	host_lock();
	bool is_added = add_wrap(wrapped_at(func), &wrap, needs);
	host_unlock();
	return is_added;
}

DR_API bool drwrap_wrap(app_pc func, void (*pre)(void *wrapcxt, void **user_data),
			void (*post)(void *wrapcxt, void *user_data))
{
	return drwrap_wrap_ex(func, pre, post, NULL, 0);
}

DR_API bool drwrap_unwrap(app_pc func, void (*pre)(void *wrapcxt, void **user_data),
			  void (*post)(void *wrapcxt, void *user_data))
{
	host_lock();
	struct wrapped *function = wrapped_find(func);
	struct wrap *wrap = wrap_find(function, &(struct wrap){ .pre = pre, .post = post });
	bool was_on = wrap && __atomic_exchange_n(&wrap->is_on, false, __ATOMIC_SEQ_CST);
	if (was_on && !is_on(function->wrapping))
		take_out(&function->wrapping->action);
	host_unlock();
	return was_on;
}

DR_API bool drwrap_is_wrapped(app_pc func, void (*pre)(void *wrapcxt, void **user_data),
			      void (*post)(void *wrapcxt, void *user_data))
{
	host_lock();
	const struct wrap *wrap = wrap_find(wrapped_find(func), &(struct wrap){ .pre = pre, .post = post });
	bool is_wrapped = wrap && wrap->is_on;
	host_unlock();
	return is_wrapped;
}

// Replacements. A fault or an unload removes the action, which is all that there is to one.

static bool is_in_place(const struct replacement *replacement)
{
	return replacement && !replacement->action.is_removed;
}

static void tell_of_replacement_fault(void *user)
{
	const struct replacement *replacement = user;
	host_tell(SEVERITY_WARNING, "the replacement at %#lx faulted, and has been removed",
		  replacement->target);
}

static void replacement_faulted(struct action *action)
{
	thread_call_freely(tell_of_replacement_fault, action);
}

static bool replace(app_pc original, enum replacement_kind kind, struct replacement wanted, bool override)
{
	if (!original)
		return false;
	host_lock();
	struct replacement **slot = &wrapped_at(original)->replacements[kind];
	bool had_one = is_in_place(*slot), is_done = had_one ? override : wanted.target != 0;
	if (is_done && had_one)
		(wanted.target ? sites_remove : take_out)(&(*slot)->action);
	if (is_done)
		*slot = NULL;
	if (is_done && wanted.target) {
		wanted.action.faulted = replacement_faulted;
		struct replacement *replacement =
			memcpy(allocate(1, sizeof(wanted)), &wanted, sizeof(wanted));
		is_done = put_in((uint64_t)original, &replacement->action);
		if (is_done)
			*slot = replacement;
		else
			free(replacement);
	}
	host_unlock();
	return is_done;
}

static bool is_replaced(app_pc func, enum replacement_kind kind)
{
	host_lock();
	const struct wrapped *function = wrapped_find(func);
	bool has_one = function && is_in_place(function->replacements[kind]);
	host_unlock();
	return has_one;
}

DR_API bool drwrap_replace(app_pc original, app_pc replacement, bool override)
{
	struct action action = { .before = replacement_jump,
				 .priority = PRIORITY_REPLACE,
				 .needs = NEEDS_CONTEXT };
	return replace(original, PLAIN,
		       (struct replacement){ .action = action, .target = (uint64_t)replacement }, override);
}

// False unless the instruction is a call or a jump. After a jump there is nowhere to go on.
static bool find_resume_pc(uint64_t address, uint64_t *pc_ret)
{
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	uint64_t size = 0;
	host_lock();
	// In memory it may be patched.
	const struct loaded_module *module = modules_holding(address);
	const uint8_t *original =
		module && module->file ? module_bytes(module->file, address - module->bias, &size) : NULL;
	size = host_safe_copy(bytes, original ?: (const void *)address,
			      original && size < sizeof(bytes) ? size : sizeof(bytes));
	host_unlock();
	ZydisDecoder decoder;
	ZydisDecodedInstruction it;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &it)))
		return false;
	*pc_ret = it.mnemonic == ZYDIS_MNEMONIC_CALL ? address + it.length : 0;
	return *pc_ret || it.mnemonic == ZYDIS_MNEMONIC_JMP;
}

DR_API bool drwrap_replace_native(app_pc original, app_pc replacement, bool at_entry, uint stack_adjust,
				  void *user_data, bool override)
{
	struct replacement wanted = {
		.action = { .before = replacement_call,
			    .priority = PRIORITY_REPLACE_NATIVE,
			    .needs = NEEDS_ALL },
		.target = (uint64_t)replacement,
		.stack_adjust = stack_adjust,
		.user_data = user_data,
	};
	return stack_adjust % sizeof(void *) == 0 &&
	       (at_entry || !replacement || find_resume_pc((uint64_t)original, &wanted.resume_pc)) &&
	       replace(original, NATIVE, wanted, override);
}

DR_API bool drwrap_is_replaced(app_pc func)
{
	return is_replaced(func, PLAIN);
}

DR_API bool drwrap_is_replaced_native(app_pc func)
{
	return is_replaced(func, NATIVE);
}

// The extension as a whole

static void forget(void *item)
{
	struct wrapped *function = item;
	if (is_on(function->wrapping)) {
		turn_off(function->wrapping);
		sites_remove(&function->wrapping->action);
	}
	for (enum replacement_kind kind = 0; kind < REPLACEMENT_KINDS; kind++)
		if (is_in_place(function->replacements[kind]))
			sites_remove(&function->replacements[kind]->action);
	free(function);
}

void wrapped_forget_all(void)
{
	struct error err;
	host_lock();
	bool had_any = functions;
	tdestroy(functions, forget);
	functions = NULL;
	users = 0;
	wrap_flags = 0;
	if (had_any)
		sites_commit(&err);
	host_unlock();
}

DR_API bool drwrap_init(void)
{
	host_lock();
	users++;
	host_unlock();
	return host.stage != HOST_ABSENT;
}

DR_API void drwrap_exit(void)
{
	host_lock();
	if (users == 1)
		wrapped_forget_all();
	else if (users)
		users--;
	host_unlock();
}

DR_API bool drwrap_set_global_flags(drwrap_global_flags_t flags)
{
	if (flags &
	    ~(DRWRAP_SAFE_READ_RETADDR | DRWRAP_SAFE_READ_ARGS | DRWRAP_NO_FRILLS | DRWRAP_FAST_CLEANCALLS))
		host_misuse("drwrap_set_global_flags: %#x has a flag that is not supported", flags);
	return (__atomic_fetch_or(&wrap_flags, flags, __ATOMIC_RELAXED) & flags) != flags;
}
