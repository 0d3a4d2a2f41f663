// Uses drwrap on programs/probed.c, in the way that its argument names.
#include <string.h>

#include "../programs/modes.h"
#include "dr_api.h"
#include "drwrap.h"

static module_handle_t program;

static volatile int *volatile nowhere;

static app_pc address_of(const char *name)
{
	return (app_pc)dr_get_proc_address(program, name);
}

static void show_pre(void *wrapcxt, void **user_data)
{
	DR_ASSERT(drwrap_get_func(wrapcxt) == address_of("target"));
	DR_ASSERT(drwrap_get_drcontext(wrapcxt) == dr_get_current_drcontext());
	DR_ASSERT(!drwrap_set_retval(wrapcxt, NULL) && drwrap_redirect_execution(wrapcxt) != DREXT_SUCCESS);
	dr_fprintf(STDERR, "%s(%ld) ", (char *)*user_data, (long)drwrap_get_arg(wrapcxt, 0));
	*user_data = drwrap_get_retaddr(wrapcxt);
}

static void show_post(void *wrapcxt, void *user_data)
{
	DR_ASSERT(drwrap_get_retaddr(wrapcxt) == user_data && drwrap_get_mcontext(wrapcxt)->pc == user_data);
	DR_ASSERT(!drwrap_skip_call(wrapcxt, NULL, 0) && !drwrap_set_arg(wrapcxt, 0, NULL));
	dr_fprintf(STDERR, "= %ld%s\n", (long)drwrap_get_retval(wrapcxt),
		   user_data == address_of("the_call") + 5 ? " to the_call" : "");
}

static void double_first(void *wrapcxt, void **user_data)
{
	(void)user_data;
	drwrap_set_arg(wrapcxt, 0, (void *)(2 * (long)drwrap_get_arg(wrapcxt, 0)));
}

static void add_hundred(void *wrapcxt, void *user_data)
{
	(void)user_data;
	drwrap_set_retval(wrapcxt, (char *)drwrap_get_retval(wrapcxt) + 100);
}

static void reverse(void *wrapcxt, void **count)
{
	for (int i = 0, j = (int)(long)*count - 1; i < j; i++, j--) {
		void *first = drwrap_get_arg(wrapcxt, i);
		drwrap_set_arg(wrapcxt, i, drwrap_get_arg(wrapcxt, j));
		drwrap_set_arg(wrapcxt, j, first);
	}
}

static void negate_argument(void *wrapcxt, void **user_data)
{
	(void)user_data;
	drwrap_get_mcontext(wrapcxt)->simd[0].u64[0] ^= 1UL << 63;
	drwrap_set_mcontext(wrapcxt);
}

static void change_without_setting(void *wrapcxt, void *user_data)
{
	(void)user_data;
	drwrap_get_mcontext(wrapcxt)->simd[0].u64[0] = 0;
}

static void values(void)
{
	app_pc target = address_of("target");
	DR_ASSERT(!drwrap_wrap(target, NULL, NULL) && !drwrap_wrap(NULL, show_pre, NULL));
	DR_ASSERT(!drwrap_wrap(address_of("variable"), show_pre, NULL));
	DR_ASSERT(!drwrap_wrap_ex(target, show_pre, NULL, NULL, 0x03000000));
	DR_ASSERT(drwrap_wrap_ex(target, show_pre, show_post, "target", DRWRAP_REPLACE_RETADDR));
	DR_ASSERT(drwrap_wrap(target, double_first, add_hundred));
	DR_ASSERT(drwrap_is_wrapped(target, show_pre, show_post) &&
		  !drwrap_is_wrapped(target, show_pre, NULL));
	DR_ASSERT(drwrap_set_global_flags(DRWRAP_SAFE_READ_ARGS | DRWRAP_NO_FRILLS));
	DR_ASSERT(!drwrap_set_global_flags(DRWRAP_NO_FRILLS) && !drwrap_wrap(target, reverse, NULL));
	DR_ASSERT(drwrap_wrap_ex(address_of("eight"), reverse, NULL, (void *)8, 0));
	DR_ASSERT(
		drwrap_wrap_ex(address_of("five"), reverse, NULL, (void *)5, DRWRAP_CALLCONV_MICROSOFT_X64));
	DR_ASSERT(drwrap_wrap(address_of("halve"), negate_argument, change_without_setting));
}

static void skip_two(void *wrapcxt, void **user_data)
{
	(void)user_data;
	if (drwrap_get_arg(wrapcxt, 0) == (void *)2)
		drwrap_skip_call(wrapcxt, (void *)-7, 0);
}

static void skip(void)
{
	drwrap_wrap_ex(address_of("target"), show_pre, show_post, "target", 0);
	drwrap_wrap(address_of("target"), skip_two, add_hundred);
}

// Calls it again with its own result, until that is a multiple of five.
static void repeat(void *wrapcxt, void *user_data)
{
	(void)user_data;
	dr_mcontext_t *context = drwrap_get_mcontext_ex(wrapcxt, DR_MC_INTEGER | DR_MC_CONTROL);
	if (context->xax % 5 == 0)
		return;
	context->xdi = context->xax;
	context->xsp -= sizeof(app_pc);
	*(app_pc *)context->xsp = context->pc;
	context->pc = drwrap_get_func(wrapcxt);
	DR_ASSERT(drwrap_redirect_execution(wrapcxt) == DREXT_SUCCESS &&
		  drwrap_is_redirect_requested(wrapcxt));
}

static void redirect(void)
{
	drwrap_wrap(address_of("target"), NULL, repeat);
}

static void add_hundred_once(void *wrapcxt, void *user_data)
{
	add_hundred(wrapcxt, user_data);
	app_pc target = drwrap_get_func(wrapcxt);
	DR_ASSERT(drwrap_unwrap(target, NULL, add_hundred_once) &&
		  !drwrap_unwrap(target, NULL, add_hundred_once));
}

static void wrap_again(void *wrapcxt, void **user_data)
{
	(void)wrapcxt;
	(void)user_data;
	DR_ASSERT(drwrap_wrap(address_of("target"), NULL, add_hundred_once));
}

static void unwrap(void)
{
	drwrap_wrap(address_of("target"), NULL, add_hundred_once);
	drwrap_wrap(address_of("call_target"), wrap_again, NULL);
}

static long abandoned;

static void keep_first(void *wrapcxt, void **user_data)
{
	*user_data = drwrap_get_arg(wrapcxt, 0);
}

static void show_end(void *wrapcxt, void *depth)
{
	if (wrapcxt)
		dr_fprintf(STDERR, "%ld ", (long)depth);
	else
		abandoned += 1L << (long)depth;
}

static void report_abandoned(void)
{
	dr_fprintf(STDERR, "abandoned %ld\n", abandoned);
}

static void abandon(void)
{
	drwrap_wrap(address_of("descend"), keep_first, show_end);
	dr_register_exit_event(report_abandoned);
}

static void crash(void *wrapcxt, void **user_data)
{
	double_first(wrapcxt, user_data);
	*nowhere = 0;
}

static void fault(void)
{
	drwrap_wrap(address_of("target"), crash, add_hundred);
}

static double triple(double x)
{
	return 3 * x;
}

static void replace(void)
{
	app_pc target = address_of("target"), halve = address_of("halve"), five = address_of("five");
	DR_ASSERT(drwrap_replace(target, address_of("checkpoint"), false));
	DR_ASSERT(!drwrap_replace(target, address_of("other"), false) &&
		  drwrap_replace(target, address_of("other"), true));
	DR_ASSERT(drwrap_wrap(target, double_first, add_hundred));
	DR_ASSERT(drwrap_replace(halve, (app_pc)triple, false) && drwrap_is_replaced(halve));
	DR_ASSERT(drwrap_replace(five, target, false) && drwrap_replace(five, NULL, true));
	DR_ASSERT(!drwrap_is_replaced(five) && !drwrap_replace(five, NULL, true));
}

static long sum(long a, long b, long c, long d, long e, long f, long g, long h)
{
	void *drcontext = dr_get_current_drcontext();
	long extra = (long)dr_read_saved_reg(drcontext, DRWRAP_REPLACE_NATIVE_DATA_SLOT);
	drwrap_replace_native_fini(drcontext);
	return a + b + c + d + e + f + g + h + extra;
}

static long negate(long x)
{
	drwrap_replace_native_fini(dr_get_current_drcontext());
	return -x;
}

static void native(void)
{
	DR_ASSERT(drwrap_replace_native(address_of("eight"), (app_pc)sum, true, 0, (void *)1000, false));
	DR_ASSERT(drwrap_replace_native(address_of("halve"), (app_pc)triple, true, 0, NULL, false));
	DR_ASSERT(drwrap_replace_native(address_of("the_call"), (app_pc)negate, false, 0, NULL, false));
	DR_ASSERT(!drwrap_replace_native(address_of("differ"), (app_pc)negate, false, 0, NULL, false));
	DR_ASSERT(drwrap_is_replaced_native(address_of("eight")) && !drwrap_is_replaced(address_of("eight")));
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	static const struct mode modes[] = { MODE(values),  MODE(skip),    MODE(redirect),
					     MODE(unwrap),  MODE(abandon), MODE(fault),
					     MODE(replace), MODE(native),  { 0 } };
	(void)id;
	module_data_t *module = dr_get_main_module();
	program = module->handle;
	dr_free_module_data(module);
	DR_ASSERT(drwrap_init());
	DR_ASSERT(run_named(modes, argv[argc - 1]));
}
