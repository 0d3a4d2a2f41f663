#include "trace/report/caveats.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/scoped.h"

static void say_and_free(void (*say)(void *user, const char *phrase), void *user, char *phrase)
{
	say(user, phrase);
	free(phrase);
}

void each_caveat(const struct trace *trace, void (*say)(void *user, const char *phrase), void *user)
{
	for (size_t i = 0; i < trace->problem_count; i++)
		say_and_free(say, user, text_format("incomplete: %s", trace->problems[i]));
	if (trace->lost)
		say_and_free(say, user,
			     text_format("calls lost while recording: %" PRIu64
					 "; counts and times are too low",
					 trace->lost));
	for (size_t i = 0; i < trace->loss_count; i++)
		say_and_free(say, user,
			     text_format("missed while recording: %s (%" PRIu64 ")", trace->losses[i].reason,
					 trace->losses[i].count));
	if (trace->overwritten)
		say_and_free(say, user,
			     text_format("earlier calls that the flight recorder did not keep: %" PRIu64,
					 trace->overwritten));
	if (trace->sample_period_ns)
		say_and_free(say, user,
			     text_format("sampled every %g ms of CPU time: times are estimates, and a call "
					 "stands for a run of samples",
					 (double)trace->sample_period_ns / 1e6));
	if (trace->entries_only)
		say(user, "only entries were recorded, so there are no durations and no callers");
}

const char *step_remark(enum step_kind kind)
{
	static const char *const remarks[] = {
		[STEP_REOPEN] = "began earlier",   [STEP_UNWOUND] = "unwound",
		[STEP_STILL_OPEN] = "not ended",   [STEP_CUT] = "cut by a gap",
		[STEP_SWITCHED] = "switched away", [STEP_UNTIMED] = "untimed",
	};
	return kind < COUNT(remarks) ? remarks[kind] : NULL;
}
