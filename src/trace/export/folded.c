// A line for each stack: its functions joined by semicolons, a space, and its self time.
#include "trace/export/stacks.h"
#include "trace/report/names.h"

struct folded {
	char **labels;
	bool counts_calls;
	struct printer out;
};

// Readers take a line that ends in two numbers for a difference of two profiles.
static void hide_final_number(char **label)
{
	const char *space = strrchr(*label, ' ');
	if (!space || space[1 + strspn(space + 1, "0123456789.")])
		return;
	char *changed = text_format("%.*s\\x20%s", (int)(space - *label), *label, space + 1);
	free(*label);
	*label = changed;
}

static bool put_stack(void *user, const struct stack_sum *stack)
{
	struct folded *folded = user;
	uint64_t weight = folded->counts_calls ? stack->calls : stack->self_ns;
	if (!weight)
		return true;
	for (size_t i = stack->depth; i-- > 0;) {
		put_text(&folded->out, label_of(folded->labels, stack->functions[i]));
		put_bytes(&folded->out, i ? ";" : " ", 1);
	}
	put_decimal(&folded->out, weight, 0, 0);
	put_text(&folded->out, "\n");
	return !folded->out.failure;
}

bool export_folded(struct export_job *job, struct error *err)
{
	struct folded folded = { .labels = labels_create(job->part.trace, ";"),
				 .counts_calls = job->part.trace->entries_only,
				 .out.file = job->output->file };
	for (char **label = folded.labels; *label; label++)
		hide_final_number(label);
	bool ok = each_stack(job, put_stack, &folded, err);
	labels_free(folded.labels);
	return ok && printer_finish(&folded.out, err);
}
