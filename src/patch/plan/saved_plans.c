#include "patch/plan/saved_plans.h"

#include "patch/plan/plan_detail.h"

struct saved_plan {
	struct function function;
	struct patch_point entry;
	enum return_method returns;
	bool has_entry, replaces_return, has_trap;
};

// Pointers into the file are saved too, and set anew.
#define save_list(out, list) \
	(emit_u64(out, (list)->count), emit_bytes(out, (list)->items, (list)->count * sizeof(*(list)->items)))

#define restore_list(in, list)                                                           \
	({                                                                               \
		uint64_t count_ = cursor_unsigned(in, sizeof(count_));                   \
		bool fits_ = count_ <= (in)->left / sizeof(*(list)->items);              \
		vector_reserve(list, fits_ ? count_ : 0);                                \
		(list)->count = fits_ ? count_ : 0;                                      \
		fits_ &&cursor_copy(in, (list)->items, count_ * sizeof(*(list)->items)); \
	})

void plan_save(const struct function_plan *plan, struct emitter *out)
{
	const struct plan_detail *detail = plan->detail;
	struct saved_plan saved = { *plan->function, detail->entry,         plan->returns,
				    plan->has_entry, plan->replaces_return, plan->has_trap };
	emit_bytes(out, &saved, sizeof(saved));
	save_list(out, &detail->windows);
	save_list(out, &detail->moved);
	save_list(out, &detail->retargeted);
	save_list(out, &detail->claims);
}

static bool point_into(const struct module *module, uint64_t address, size_t size, const uint8_t **bytes_ret)
{
	uint64_t available;
	*bytes_ret = module_bytes(module, address, &available);
	return *bytes_ret && available >= size;
}

static bool point_at_instruction(const struct module *module, struct instruction *i)
{
	return i->form.size <= LONGEST_INSTRUCTION && point_into(module, i->address, i->form.size, &i->bytes);
}

static bool restore_detail(struct plan_detail *detail, const struct module *module, struct cursor *in)
{
	bool ok = restore_list(in, &detail->windows) && restore_list(in, &detail->moved) &&
		  restore_list(in, &detail->retargeted) && restore_list(in, &detail->claims);
	vector_each(window, &detail->windows)
		ok &= point_into(module, window->start, 1, &window->bytes) && window->count &&
		      (uint64_t)window->first + window->count <= detail->moved.count &&
		      (window->kind != EDIT_HOP ||
		       point_into(module, window->island, EDIT_MOST_BYTES, &window->island_bytes));
	vector_each(moved, &detail->moved)
		ok &= point_at_instruction(module, &moved->instruction);
	vector_each(branch, &detail->retargeted)
		ok &= point_at_instruction(module, branch);
	return ok;
}

const struct function_plan *planner_restore(struct planner *planner, struct module *module, struct cursor *in)
{
	struct saved_plan saved;
	if (!cursor_copy(in, &saved, sizeof(saved)))
		return NULL;
	struct function_plan *plan = planner_blank(planner, &saved.function);
	plan->returns = saved.returns;
	plan->has_entry = saved.has_entry;
	plan->replaces_return = saved.replaces_return;
	plan->has_trap = saved.has_trap;
	plan->detail->entry = saved.entry;
	bool is_whole = restore_detail(plan->detail, module, in);
	return planner_claim(planner, plan->detail) && is_whole ? plan : NULL;
}
