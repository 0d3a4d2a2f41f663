#include "client/cache/store/heads.h"

#include <search.h>

#include "client/host/core/thread.h"

static void *marked_heads;

static int compare_addresses(const void *left, const void *right)
{
	return (left > right) - (left < right);
}

void heads_add(uint64_t pc)
{
	tsearch((void *)pc, &marked_heads, compare_addresses);
}

struct question {
	uint64_t pc;
	bool answer;
};

static void find_mark(void *user)
{
	struct question *question = user;
	question->answer = tfind((void *)question->pc, &marked_heads, compare_addresses);
}

bool heads_has(uint64_t pc)
{
	struct question question = { pc, false };
	if (marked_heads)
		thread_call_freely(find_mark, &question);
	return question.answer;
}

static void keep(void *key)
{
	(void)key;
}

void heads_forget(void)
{
	tdestroy(marked_heads, keep);
	marked_heads = NULL;
}
