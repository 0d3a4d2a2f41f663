// Matching, in time proportional to the text's length times the pattern's, with no recursion.
#include "runtime/regex.h"

#include "runtime/calls.h"
#include "runtime/raise.h"

// Positions are kept plus one, so that 0 is none.
_Static_assert(STRING_MOST_BYTES < UINT16_MAX, "a position fits in a word");

// Each is a step's number and then its bounds, in order of priority.
struct paths {
	uint16_t *words;
	size_t count;
};

struct matcher {
	const struct regex *regex;
	const char *text;
	size_t bound_count;
	uint16_t *reached_at; // by step
	uint16_t *stack; // pairs: a step to go on from, or RESTORE + a bound's number; and that bound's value
	uint16_t *bounds;
};

enum { RESTORE = REGEX_MOST_STEPS };

static void copy_bounds(const struct matcher *matcher, uint16_t *to, const uint16_t *from)
{
	for (size_t i = 0; i < matcher->bound_count; i++)
		to[i] = from ? from[i] : 0;
}

static uint16_t *path_at(const struct matcher *matcher, const struct paths *paths, size_t index)
{
	return paths->words + index * (1 + matcher->bound_count);
}

static uint16_t *push(uint16_t *top, int what, uint16_t value)
{
	top[0] = (uint16_t)what;
	top[1] = value;
	return top + 2;
}

// Adds every path from step `first` that takes no byte. Each step pushes at most once at a position.
static void add_paths(struct matcher *matcher, struct paths *paths, int first, size_t position)
{
	uint16_t here = (uint16_t)(position + 1);
	for (uint16_t *top = push(matcher->stack, first, 0); top > matcher->stack;) {
		top -= 2;
		int at = top[0];
		if (at >= RESTORE) {
			matcher->bounds[at - RESTORE] = top[1];
			continue;
		}
		while (matcher->reached_at[at] != here) {
			const struct regex_step *step = &matcher->regex->steps[at];
			matcher->reached_at[at] = here;
			if (step->op == REGEX_BYTE || step->op == REGEX_ACCEPT) {
				uint16_t *path = path_at(matcher, paths, paths->count++);
				path[0] = (uint16_t)at;
				copy_bounds(matcher, path + 1, matcher->bounds);
			} else if (step->op == REGEX_SAVE) {
				top = push(top, RESTORE + step->first, matcher->bounds[step->first]);
				matcher->bounds[step->first] = here;
				at++;
			} else if (step->op == REGEX_SPLIT) {
				top = push(top, at + step->second, 0);
				at += step->first;
			} else if (step->op == REGEX_JUMP) {
				at += step->first;
			} else if (step->op == REGEX_AT_START ? !position : !matcher->text[position]) {
				at++;
			}
		}
	}
}

// Moves the paths over one byte. A match replaces `best` if it starts earlier, or as early and ends later.
static void advance(struct matcher *matcher, const struct paths *from, struct paths *to, size_t position,
		    uint16_t *best)
{
	unsigned char byte = (unsigned char)matcher->text[position];
	to->count = 0;
	for (size_t i = 0; i < from->count; i++) {
		const uint16_t *path = path_at(matcher, from, i), *bounds = path + 1;
		const struct regex_step *step = &matcher->regex->steps[path[0]];
		if (best[0] && bounds[0] > best[0])
			return;
		if (step->op == REGEX_ACCEPT) {
			copy_bounds(matcher, best, bounds);
		} else if (byte && step->set[byte / 8] >> byte % 8 & 1) {
			copy_bounds(matcher, matcher->bounds, bounds);
			add_paths(matcher, to, path[0] + 1, position + 1);
		}
	}
}

int64_t runtime_regex_match(struct script_context *context, const char *text, int64_t capacity,
			    const struct regex *regex, uint16_t *work, struct regex_match *match)
{
	size_t steps = regex->step_count, bound_count = 2 * (size_t)regex->group_count;
	size_t list_words = steps * (1 + bound_count);
	struct paths lists[2] = { { work, 0 }, { work + list_words, 0 } };
	struct matcher matcher = { regex, text, bound_count, work + 2 * list_words, NULL, NULL };
	matcher.stack = matcher.reached_at + steps;
	matcher.bounds = matcher.stack + 2 * (steps + 1);
	for (size_t i = 0; i < steps; i++)
		matcher.reached_at[i] = 0;
	uint16_t *best = match->bounds;
	best[0] = 0;
	for (size_t position = 0;; position++) {
		struct paths *paths = &lists[position % 2];
		if (!best[0]) {
			copy_bounds(&matcher, matcher.bounds, NULL);
			add_paths(&matcher, paths, 0, position);
		}
		advance(&matcher, paths, &lists[(position + 1) % 2], position, best);
		if (!text[position] || (best[0] && !paths->count))
			break;
	}
	match->group_count = best[0] ? regex->group_count : 0;
	if (best[0])
		runtime_string_copy(context, match->text, capacity, text);
	return best[0] != 0;
}

int64_t runtime_regex_groups(struct script_context *context, const struct regex_match *match)
{
	return match->group_count
		       ?: runtime_raise(context, "the last =~ did not match, so there are no groups");
}

int64_t runtime_regex_group(struct script_context *context, char *to, int64_t capacity, int64_t group,
			    const struct regex_match *match)
{
	if (!runtime_regex_groups(context, match))
		return 0;
	if (group < 0 || group >= match->group_count)
		return raise_with_number(context, "the last match has no group ", group, "");
	int64_t start = match->bounds[2 * group], end = match->bounds[2 * group + 1];
	return runtime_substr(context, to, capacity, match->text, start - 1, end - start);
}
