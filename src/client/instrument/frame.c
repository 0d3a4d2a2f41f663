// Built with general registers alone.
#include "client/instrument/frame.h"

#include "client/instrument/slots.h"

#define IS_AT(offset, member) ((offset) == offsetof(struct call_frame, member))

_Static_assert(IS_AT(FRAME_RSP, context.xsp) && IS_AT(FRAME_PC, context.pc) &&
		       IS_AT(FRAME_CONTEXT_BYTES, units) && IS_AT(FRAME_RETURN, return_address) &&
		       IS_AT(FRAME_SAVES, saves),
	       "frame_entry.S knows the frame");
_Static_assert(FRAME_GS_CONTEXT == offsetof(struct host_thread, context) &&
		       FRAME_GS_PROGRAM_SP == GS_PROGRAM_SP,
	       "frame_entry.S knows the thread");

void frame_save_more(struct call_frame *frame)
{
	frame->saves |= frame->saves >> SAVES_LATER_SHIFT;
	slots_of(thread_self())->frame = frame;
	vectors_save(&frame->context, &frame->units, frame->saves & NEEDS_ALL, frame->saves & SAVES_X87);
	if (frame->saves & (NEEDS_XMM | NEEDS_WIDE))
		frame->context.flags = DR_MC_ALL;
	if (frame->saves & NEEDS_LIBC)
		thread_open();
}

static void restore_vectors(struct call_frame *frame)
{
	slots_of(thread_self())->frame = NULL;
	vectors_restore(&frame->context, &frame->units, frame->saves & NEEDS_ALL);
}

void frame_restore_more(struct call_frame *frame)
{
	if (frame->saves & NEEDS_LIBC)
		thread_close();
	restore_vectors(frame);
}

void frame_abandon(const dr_mcontext_t *context)
{
	struct call_frame *frame = slots_of(thread_self())->frame;
	if (frame)
		restore_vectors(frame);
	if (context->flags & DR_MC_MULTIMEDIA)
		vectors_restore(context, NULL, NEEDS_XMM | NEEDS_WIDE);
}
