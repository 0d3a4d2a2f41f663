// The tokens that stand for names; see protocol/backtrace.h.
#include "protocol/backtrace.h"
#include "runtime/calls.h"
#include "runtime/sink.h"
#include "runtime/untrusted.h"

int64_t runtime_name_token(UNUSED struct script_context *context, char *to, int64_t capacity,
			   const char *style, uint64_t number)
{
	struct sink sink = sink_for_string(to, capacity);
	sink_byte(&sink, TOKEN_MARK);
	sink_byte(&sink, *style);
	sink_number(&sink, number, 16, 0, '0');
	sink_byte(&sink, TOKEN_MARK);
	return sink_end_string(&sink);
}
