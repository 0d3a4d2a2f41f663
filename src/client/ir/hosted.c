// What instructions need of the host, in libdynamorio.
#include "client/host/core/host.h"
#include "client/host/core/thread.h"
#include "client/ir/internal.h"

reg_t ir_program_segment_base(reg_id_t segment)
{
	struct host_thread *thread = thread_current();
	// Under a host %gs is the runtime's, and the program has none.
	if (thread && segment == DR_SEG_GS)
		return 0;
	return thread && thread->open_depth && host.is_private ? thread->program_fs
							       : own_segment_base(segment);
}

dr_disasm_flags_t ir_syntax_option(void)
{
	const struct runtime_options *options = &host.settings.options;
	return (dr_disasm_flags_t)options->disasm_mask | (options->syntax_intel ? DR_DISASM_INTEL : 0) |
	       (options->syntax_att ? DR_DISASM_ATT : 0);
}
