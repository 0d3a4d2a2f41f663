#include "patch/plan/saved_plans.h"

#include "arch/x86_64/relocate.h"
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

// A bool that holds anything else cannot even be tested.
#define is_flag(field) (*(const uint8_t *)&(field) <= 1)

static bool is_sound_point(const struct patch_point *point)
{
	return point->place <= PLACE_INSTRUCTION && is_flag(point->flags_are_dead) &&
	       is_flag(point->may_run_backwards);
}

// Decoding again would cost much of what saving spares, so this only keeps relocation within the bytes.
static bool point_at_instruction(const struct module *module, struct instruction *i)
{
	const struct instruction_form *form = &i->form;
	return form->size <= LONGEST_INSTRUCTION && form->immediate_at + form->immediate_size <= form->size &&
	       form->displacement_at + form->displacement_size <= form->size &&
	       form->modrm_at + (is_call(i) && form->base == RSP) < form->size &&
	       (!form->is_pc_relative || form->displacement_size == DISTANCE_SIZE) &&
	       (form->immediate_at || !(form->is_direct || form->flow == FLOW_BRANCH)) &&
	       point_into(module, i->address, form->size, &i->bytes);
}

static bool is_sound_plan(const struct saved_plan *saved)
{
	const struct function *function = &saved->function;
	return is_flag(function->is_entry) && is_flag(function->has_unwind) &&
	       is_flag(function->is_signal_frame) && is_flag(function->is_plt) &&
	       is_sound_point(&saved->entry) && saved->returns <= RETURN_BY_ADDRESS &&
	       is_flag(saved->has_entry) && is_flag(saved->replaces_return) && is_flag(saved->has_trap);
}

static size_t bytes_replaced(const struct window *window)
{
	return window->kind == EDIT_JUMP ? JUMP_SIZE : window->kind == EDIT_HOP ? HOP_SIZE : TRAP_SIZE;
}

static bool restore_detail(struct plan_detail *detail, const struct module *module, struct cursor *in)
{
	bool ok = restore_list(in, &detail->windows) && restore_list(in, &detail->moved) &&
		  restore_list(in, &detail->retargeted) && restore_list(in, &detail->claims);
	vector_each(window, &detail->windows)
		ok &= point_into(module, window->start, bytes_replaced(window), &window->bytes) &&
		      window->count && (uint64_t)window->first + window->count <= detail->moved.count &&
		      (window->kind != EDIT_HOP ||
		       point_into(module, window->island, EDIT_MOST_BYTES, &window->island_bytes));
	vector_each(moved, &detail->moved)
		ok &= point_at_instruction(module, &moved->instruction) && is_flag(moved->has_point) &&
		      is_sound_point(&moved->point) && is_flag(moved->has_inner_point) &&
		      is_sound_point(&moved->inner_point);
	vector_each(branch, &detail->retargeted)
		ok &= point_at_instruction(module, branch) && branch->form.immediate_size == DISTANCE_SIZE;
	return ok;
}

const struct function_plan *planner_restore(struct planner *planner, struct module *module, struct cursor *in)
{
	struct saved_plan saved;
	if (!cursor_copy(in, &saved, sizeof(saved)) || !is_sound_plan(&saved))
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
