// Uses the Probe API on programs/probed.c, in the way that its first argument names. With -DVERSION=N, a
// library of callbacks.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../programs/modes.h"
#include "dr_api.h"
#include "drwrap.h"
#include "stylet_client.h"

#ifdef VERSION

DR_EXPORT void add_version(dr_mcontext_t *context)
{
	context->xdi += VERSION;
}

#else

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define AT(address) ((dr_probe_location_t){ DR_PROBE_ADDR_VIRTUAL, .vaddr = (app_pc)(address) })
#define OFFSET(library, offset) \
	((dr_probe_location_t){ DR_PROBE_ADDR_LIB_OFFS, .lib_offs = { library, offset } })
#define EXPORT(library, name) ((dr_probe_location_t){ DR_PROBE_ADDR_EXP_FUNC, .exp_func = { library, name } })
#define SYMBOL(glob) ((dr_probe_location_t){ STYLET_PROBE_ADDR_SYMBOL, .exp_func = { NULL, glob } })
#define PROBE(label, site, callback) ((dr_probe_desc_t){ label, site, callback, 0, 0 })
#define OWN(name) EXPORT("probed", name)
#define REGISTER(...)                                      \
	do {                                               \
		dr_probe_desc_t list_[] = { __VA_ARGS__ }; \
		dr_register_probes(list_, COUNT(list_));   \
		memcpy(probes, list_, sizeof(list_));      \
		probe_count = COUNT(list_);                \
	} while (0)

static dr_probe_desc_t probes[32];
static size_t probe_count;
static const char *argument;
static char *own_path;
static app_pc program, own_base;
static long hits;
static void (*at_checkpoint)(void *what);

static volatile int *volatile nowhere;

static app_pc address_of(const char *name)
{
	return (app_pc)dr_get_proc_address((module_handle_t)program, name);
}

static int status_of(unsigned id)
{
	dr_probe_status_t status = 0;
	int is_known = dr_get_probe_status(id, &status);
	DR_ASSERT(is_known == (status != DR_PROBE_STATUS_INVALID_ID));
	return status;
}

static void report(void *unused)
{
	(void)unused;
	dr_printf("hits %ld, status", hits);
	for (size_t i = 0; i < probe_count; i++)
		dr_printf(" %d", status_of(probes[i].id));
	dr_printf("\n");
}

DR_EXPORT dr_probe_return_t count(dr_mcontext_t *context)
{
	(void)context;
	__atomic_fetch_add(&hits, 1, __ATOMIC_RELAXED);
	return DR_PROBE_RETURN_NORMAL;
}

static void kinds(void)
{
	dr_probe_location_t sites[] = { AT(address_of("target")),
					OFFSET("probed", address_of("target") - program), OWN("target") };
	dr_probe_location_t callbacks[] = { AT(count), OFFSET(own_path, (app_pc)count - own_base),
					    EXPORT("libprobing.so", "count") };
	for (probe_count = 0; probe_count < 9; probe_count++)
		probes[probe_count] = PROBE(NULL, sites[probe_count / 3], callbacks[probe_count % 3]);
	dr_register_probes(probes, probe_count);
}

static void refusals(void)
{
	char *bad = (char *)8;
	dr_probe_location_t unknown = { .type = 77 };
	REGISTER(PROBE("null site", AT(NULL), AT(count)), PROBE("kernel site", AT(-4096), AT(count)),
		 PROBE("null callback", OWN("target"), AT(NULL)),
		 PROBE("unmapped callback", OWN("target"), AT(0x10000000)),
		 PROBE("null library", EXPORT(NULL, "target"), AT(count)),
		 PROBE("bad library", OFFSET(bad, 0), AT(count)),
		 PROBE("absent callbacks", OWN("target"), EXPORT("./libabsent.so", "count")),
		 PROBE("far site", OFFSET("probed", 1 << 30), AT(count)),
		 PROBE("far callback", OWN("target"), OFFSET(own_path, 1UL << 40)),
		 PROBE("bad function", OWN(bad), AT(count)), PROBE("unexported", OWN("hidden"), AT(count)),
		 PROBE("absent callback", OWN("target"), EXPORT(own_path, "absent")),
		 PROBE("data site", OWN("variable"), AT(count)),
		 PROBE("data callback", OWN("target"), AT(&hits)),
		 PROBE("absent library", EXPORT("libabsent.so", "f"), AT(count)),
		 PROBE("unknown kind", unknown, AT(count)), PROBE("own code", AT(count), AT(count)),
		 PROBE("good", OWN("target"), AT(count)));
	for (size_t i = 0; i < probe_count; i++)
		if (probes[i].status < DR_PROBE_STATUS_WAITING_FOR_EXEC ||
		    probes[i].status > DR_PROBE_STATUS_INJECTED)
			dr_printf("%s: %d, %s\n", probes[i].name, probes[i].status,
				  probes[i].id ? "kept" : "dropped");
	DR_ASSERT(stylet_probe_problem(0) && !stylet_probe_problem(probes[probe_count - 1].id));
	DR_ASSERT(!dr_get_probe_status(probes[probe_count - 1].id, NULL));
	probes[0] = probes[probe_count - 1];
	probe_count = 2;
}

static void reload(void)
{
	REGISTER(PROBE("", EXPORT("libplugin.so", "in_plugin"), AT(count)),
		 PROBE("", EXPORT("libplugin.so", "absent"), AT(count)));
}

static void watch_plugin(void *function)
{
	if (function && !probe_count)
		REGISTER(PROBE("", AT(function), AT(count)),
			 PROBE("", OWN("target"),
			       AT(stylet_find_function("libplugin.so", "plugin_callback"))));
	report(NULL);
}

static void reload_addresses(void)
{
	at_checkpoint = watch_plugin;
}

static void watch_page(void *page)
{
	if (!probe_count)
		REGISTER(PROBE("", AT(page), AT(count)));
	report(NULL);
}

static void protect(void)
{
	at_checkpoint = watch_page;
}

static void add_ten(dr_mcontext_t *context)
{
	DR_ASSERT(context->pc == address_of("target") || context->pc == stylet_find_function(NULL, "hidden"));
	context->xdi += 10;
}

static void make_nine(dr_mcontext_t *context)
{
	context->simd[0].u64[0] = 0x4022000000000000;
}

static void make_equal(dr_mcontext_t *context)
{
	context->xflags |= 0x40;
}

static void use_libc(dr_mcontext_t *context)
{
	char *text = malloc(300);
	hits += snprintf(text, 300, "%200f", 1.0 / (double)(context->xsp | 1)) == 200;
	free(text);
}

static void change_by_call(dr_mcontext_t *unused)
{
	(void)unused;
	dr_mcontext_t context = { .size = sizeof(context), .flags = DR_MC_ALL };
	dr_get_mcontext(dr_get_current_drcontext(), &context);
	context.r9 = 0;
	dr_set_mcontext(dr_get_current_drcontext(), &context);
}

static dr_probe_return_t change_flags(dr_mcontext_t *context)
{
	enum { ZERO = 0x40, DIRECTION = 0x400 };
	DR_ASSERT((context->xflags & DIRECTION) && !(__builtin_ia32_readeflags_u64() & DIRECTION));
	static const reg_t changes[] = { 0, ZERO, DIRECTION, 0, ZERO };
	context->xflags ^= changes[hits];
	if (hits++ < 3)
		return DR_PROBE_RETURN_NORMAL;
	context->pc = address_of("flags_seen");
	return DR_PROBE_RETURN_CHANGE_CONTROL_FLOW;
}

static void backwards(void)
{
	REGISTER(PROBE("", OWN("going_back"), AT(change_flags)));
}

static void probe_other(void *unused)
{
	(void)unused;
	REGISTER(PROBE("", OWN("other"), AT(count)));
}

static void late(void)
{
	at_checkpoint = probe_other;
}

static void registers(void)
{
	REGISTER(PROBE("", OWN("target"), AT(add_ten)), PROBE("", SYMBOL("hid*"), AT(add_ten)),
		 PROBE("", OWN("halve"), AT(make_nine)), PROBE("", OWN("halve"), AT(use_libc)),
		 PROBE("", OWN("compared"), AT(make_equal)), PROBE("", OWN("eight"), AT(change_by_call)),
		 PROBE("", EXPORT("libc.so.6", "printf"), AT(use_libc)));
}

// It has no needs, and its site to itself.
static void fault_plainly(void)
{
	hits += 1000;
	__asm__ volatile("xor %%ebx, %%ebx; xor %%r12d, %%r12d; xor %%edi, %%edi; ud2" : : : "memory");
}

static void fault(dr_mcontext_t *context)
{
	hits += 100;
	((volatile dr_mcontext_t *)context)->xdi = 1000;
	*nowhere = 0;
}

static void faults(void)
{
	REGISTER(PROBE("fault", OWN("target"), AT(fault)), PROBE("", OWN("target"), AT(count)),
		 PROBE("", OWN("eight"), AT(fault_plainly)));
}

static dr_probe_return_t request;

static dr_probe_return_t act(dr_mcontext_t *context)
{
	context->pc = address_of("other");
	return request;
}

static dr_probe_return_t act_plainly(void)
{
	return request;
}

static void action(void)
{
	const struct {
		const char *name;
		unsigned request;
	} requests[] = {
		{ "jump", DR_PROBE_RETURN_CHANGE_CONTROL_FLOW },
		{ "log", DR_PROBE_RETURN_LOG_EVENT },
		{ "thread", DR_PROBE_RETURN_KILL_THREAD },
		{ "process", DR_PROBE_RETURN_KILL_PROCESS | DR_PROBE_RETURN_LOG_EVENT },
		{ "raise", DR_PROBE_RETURN_RAISE_EXCEPTION },
		{ "signal", STYLET_PROBE_RETURN_SIGNAL(SIGUSR1) },
		{ "mixture", DR_PROBE_RETURN_KILL_PROCESS | DR_PROBE_RETURN_KILL_THREAD },
	};
	for (size_t i = 0; i < COUNT(requests); i++)
		if (strcmp(argument, requests[i].name) == 0)
			request = requests[i].request;
	REGISTER(PROBE("two\nlines", OWN("target"),
		       request == DR_PROBE_RETURN_CHANGE_CONTROL_FLOW || strcmp(argument, "mixture") == 0
			       ? AT(act)
			       : AT(act_plainly)));
	at_checkpoint = NULL;
}

static void count_and_retire(dr_mcontext_t *context)
{
	dr_register_probes(NULL, 0);
	count(context);
}

static void hand_over(dr_mcontext_t *context)
{
	unsigned id = probes[0].id;
	REGISTER(PROBE("", OWN("target"), AT(count_and_retire)));
	DR_ASSERT(probes[0].id != id && status_of(id) == DR_PROBE_STATUS_INVALID_ID);
	context->xdi += 10;
}

static void from_callback(void)
{
	REGISTER(PROBE("", OWN("target"), AT(hand_over)), PROBE("", OWN("target"), AT(fault)));
}

static void load_callback(void *unused)
{
	(void)unused;
	REGISTER(PROBE("", OWN("target"), EXPORT("./libversion.so", "add_version")));
}

static void upgrade(void)
{
	at_checkpoint = load_callback;
}

// Two lists take turns. Each counts the calls of target(), and notices if it runs when it is out.

static bool is_out[2];
static long late_calls;

#define TURN(n)                                                               \
	static void turn_##n(dr_mcontext_t *context)                          \
	{                                                                     \
		if (__atomic_load_n(&is_out[n], __ATOMIC_SEQ_CST))            \
			__atomic_fetch_add(&late_calls, 1, __ATOMIC_RELAXED); \
		if (context->pc == probes[0].insert_loc.vaddr)                \
			count(context);                                       \
	}
TURN(0)
TURN(1)

static void take_turn(int turn)
{
	dr_probe_desc_t list[] = { PROBE("", OWN("target"), AT(turn ? turn_1 : turn_0)),
				   PROBE("", OWN("other"), AT(turn_1)) };
	__atomic_store_n(&is_out[turn], false, __ATOMIC_SEQ_CST);
	dr_register_probes(list, 1 + turn);
	__atomic_store_n(&is_out[!turn], true, __ATOMIC_SEQ_CST);
	DR_ASSERT(list[0].id);
}

static void take_turns(void *unused)
{
	(void)unused;
	for (int i = 1; i <= atoi(argument); i++)
		take_turn(i % 2);
}

static void report_turns(void)
{
	dr_printf("counted %ld calls, %ld late\n", hits, late_calls);
}

static void swap(void)
{
	probes[0].insert_loc.vaddr = address_of("target");
	take_turn(0);
	at_checkpoint = take_turns;
	dr_register_exit_event(report_turns);
}

static dr_probe_return_t keep_depth(dr_mcontext_t *context, void *pouch)
{
	*(long *)pouch = (long)context->xdi;
	return context->xdi == 1 ? STYLET_PROBE_RETURN_IGNORE_CALL : DR_PROBE_RETURN_NORMAL;
}

static dr_probe_return_t show_depth(dr_mcontext_t *context, void *pouch)
{
	dr_printf("%ld gave %ld\n", *(long *)pouch, (long)context->xax);
	context->xax += 10;
	return DR_PROBE_RETURN_NORMAL;
}

static void note_abandoned(void *pouch)
{
	hits += 1L << *(long *)pouch;
}

static void report_abandoned(void)
{
	dr_printf("abandoned %ld\n", hits);
}

static void returns(void)
{
	stylet_return_probe_t list[] = {
		{ "depth", SYMBOL("descend"), sizeof(long), keep_depth, show_depth, note_abandoned, 0, 0 },
		{ "no entry", OWN("compared"), 0, NULL, show_depth, NULL, 0, 0 },
		{ "too much", OWN("target"), STYLET_MOST_POUCH_BYTES + 1, NULL, show_depth, NULL, 0, 0 },
	};
	stylet_register_return_probes(list, COUNT(list));
	DR_ASSERT(list[0].id && list[1].status == DR_PROBE_STATUS_UNSUPPORTED && !list[2].id);
	dr_register_probes(NULL, 0);
	dr_register_exit_event(report_abandoned);
}

static dr_probe_return_t keep_argument(dr_mcontext_t *context, void *pouch)
{
	*(long *)pouch = (long)context->xdi;
	return DR_PROBE_RETURN_NORMAL;
}

static void skip_two(void *wrapcxt, void **unused)
{
	(void)unused;
	if (drwrap_get_arg(wrapcxt, 0) == (void *)2)
		drwrap_skip_call(wrapcxt, (void *)-7, 0);
}

static void diverted(void)
{
	stylet_return_probe_t probe = {
		"", OWN("target"), sizeof(long), keep_argument, show_depth, NULL, 0, 0
	};
	stylet_register_return_probes(&probe, 1);
	drwrap_wrap(address_of("target"), skip_two, NULL);
	drwrap_replace(address_of("target"), address_of("other"), false);
	at_checkpoint = NULL;
}

static bool show_function(const char *name, app_pc address, void *user)
{
	dr_printf("%s %lx\n", name, address - (app_pc)user);
	return true;
}

static void lookup(void)
{
	DR_ASSERT(stylet_find_functions("probed", "h[ai]*", show_function, program) == 2);
	DR_ASSERT(stylet_find_function(NULL, "targe?") == address_of("target"));
	DR_ASSERT(!stylet_find_function(NULL, "h[ai]*") && !stylet_find_function(NULL, "variable"));
	DR_ASSERT(!stylet_find_function("libabsent.so", "target"));
	at_checkpoint = NULL;
}

static stylet_trace_function traced;

static dr_probe_return_t trace_entry(dr_mcontext_t *context, void *pouch)
{
	(void)context;
	*(stylet_trace_call *)pouch = stylet_trace_enter(traced);
	return DR_PROBE_RETURN_NORMAL;
}

static dr_probe_return_t trace_exit(dr_mcontext_t *context, void *pouch)
{
	(void)context;
	stylet_trace_exit(*(stylet_trace_call *)pouch);
	return DR_PROBE_RETURN_NORMAL;
}

static void trace(void)
{
	traced = stylet_trace_name("traced");
	stylet_return_probe_t probe = {
		"", OWN("target"), sizeof(stylet_trace_call), trace_entry, trace_exit, NULL, 0, 0
	};
	stylet_register_return_probes(&probe, 1);
	at_checkpoint = NULL;
}

static void checkpoint(void *wrapcxt, void **unused)
{
	(void)unused;
	if (at_checkpoint)
		at_checkpoint(drwrap_get_arg(wrapcxt, 0));
}

static void say_exit(void)
{
	if (request == (DR_PROBE_RETURN_KILL_PROCESS | DR_PROBE_RETURN_LOG_EVENT))
		dr_printf("exit event\n");
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	static const struct mode modes[] = {
		MODE(kinds),     MODE(refusals), MODE(reload),   MODE(reload_addresses), MODE(protect),
		MODE(registers), MODE(faults),   MODE(action),   MODE(from_callback),    MODE(upgrade),
		MODE(swap),      MODE(returns),  MODE(diverted), MODE(lookup),           MODE(trace),
		MODE(backwards), MODE(late),     { 0 }
	};
	module_data_t *module = dr_get_main_module();
	program = module->start;
	dr_free_module_data(module);
	own_path = (char *)argv[0];
	own_base = dr_get_client_base(id);
	argument = argv[argc - 1];
	at_checkpoint = report;
	dr_register_exit_event(say_exit);
	DR_ASSERT(drwrap_init() && drwrap_wrap(address_of("checkpoint"), checkpoint, NULL));
	DR_ASSERT(run_named(modes, argv[1]));
}

#endif
