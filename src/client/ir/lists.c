#include "client/host/core/heap.h"
#include "client/ir/internal.h"

void instrlist_init(instrlist_t *ilist)
{
	*ilist = (instrlist_t){ 0 };
}

instrlist_t *instrlist_create(void *drcontext)
{
	(void)drcontext;
	instrlist_t *ilist = ir_allocate(sizeof(*ilist));
	instrlist_init(ilist);
	return ilist;
}

void instrlist_destroy(void *drcontext, instrlist_t *ilist)
{
	(void)drcontext;
	DR_IR_NEEDS(!ilist->first, "an empty list: see instrlist_clear_and_destroy()");
	heap_free(ilist);
}

void instrlist_clear(void *drcontext, instrlist_t *ilist)
{
	for (instr_t *instr = ilist->first, *next; instr; instr = next) {
		next = instr->next;
		instr_destroy(drcontext, instr);
	}
	ilist->first = ilist->last = NULL;
}

void instrlist_clear_and_destroy(void *drcontext, instrlist_t *ilist)
{
	instrlist_clear(drcontext, ilist);
	heap_free(ilist);
}

static void follow_copies(instr_t *copy)
{
	for (int i = 0; (copy->state & HAS_OPERANDS) && i < operand_count(copy); i++) {
		opnd_t *o = &operands_of(copy)[i];
		if ((opnd_is_instr(*o) || opnd_is_mem_instr(*o)) &&
		    (opnd_get_instr(*o)->state & IS_BEING_COPIED))
			o->value = (ptr_int_t)opnd_get_instr(*o)->note;
	}
}

instrlist_t *instrlist_clone(void *drcontext, instrlist_t *ilist)
{
	// For a while each original's note is its copy.
	instrlist_t *copies = instrlist_create(drcontext);
	for (instr_t *instr = ilist->first; instr; instr = instr->next) {
		instrlist_append(copies, instr_clone(drcontext, instr));
		instr->note = copies->last;
		instr->state |= IS_BEING_COPIED;
	}
	for (instr_t *copy = copies->first; copy; copy = copy->next)
		follow_copies(copy);
	for (instr_t *instr = ilist->first; instr; instr = instr->next) {
		instr->note = ((instr_t *)instr->note)->note;
		instr->state &= ~IS_BEING_COPIED;
	}
	copies->fall_through_target = ilist->fall_through_target;
	copies->return_target = ilist->return_target;
	return copies;
}

instr_t *instrlist_first_app(instrlist_t *ilist)
{
	return ilist->first && instr_is_meta(ilist->first) ? instr_get_next_app(ilist->first) : ilist->first;
}

instr_t *instrlist_last_app(instrlist_t *ilist)
{
	return ilist->last && instr_is_meta(ilist->last) ? instr_get_prev_app(ilist->last) : ilist->last;
}

instr_t *instrlist_first_nonlabel(instrlist_t *ilist)
{
	instr_t *instr = ilist->first;
	while (instr && instr_is_label(instr))
		instr = instr->next;
	return instr;
}

static void insert(const char *function, instrlist_t *ilist, instr_t *before, instr_t *first, instr_t *after)
{
	if (!first || first->prev || first == ilist->first)
		dr_ir_misuse(function, "an instruction that is in no list");
	instr_t *last = first;
	for (instr_t *instr = first; instr; instr = instr->next) {
		if (!instr->translation)
			instr->translation = ilist->translation_target;
		last = instr;
	}
	first->prev = before;
	last->next = after;
	*(before ? &before->next : &ilist->first) = first;
	*(after ? &after->prev : &ilist->last) = last;
}

void instrlist_append(instrlist_t *ilist, instr_t *instr)
{
	insert(__func__, ilist, ilist->last, instr, NULL);
}

void instrlist_prepend(instrlist_t *ilist, instr_t *instr)
{
	insert(__func__, ilist, NULL, instr, ilist->first);
}

void instrlist_preinsert(instrlist_t *ilist, instr_t *where, instr_t *instr)
{
	DR_IR_NEEDS(!where || where->prev || where == ilist->first, "a place in the list");
	insert(__func__, ilist, where ? where->prev : ilist->last, instr, where);
}

void instrlist_postinsert(instrlist_t *ilist, instr_t *where, instr_t *instr)
{
	DR_IR_NEEDS(!where || where->next || where == ilist->last, "a place in the list");
	insert(__func__, ilist, where, instr, where ? where->next : ilist->first);
}

void instrlist_remove(instrlist_t *ilist, instr_t *instr)
{
	DR_IR_NEEDS((instr->prev || instr == ilist->first) && (instr->next || instr == ilist->last),
		    "an instruction of the list");
	*(instr->prev ? &instr->prev->next : &ilist->first) = instr->next;
	*(instr->next ? &instr->next->prev : &ilist->last) = instr->prev;
	instr->next = instr->prev = NULL;
}

instr_t *instrlist_replace(instrlist_t *ilist, instr_t *old_instr, instr_t *new_instr)
{
	instrlist_preinsert(ilist, old_instr, new_instr);
	instrlist_remove(ilist, old_instr);
	return old_instr;
}

void instrlist_cut(instrlist_t *ilist, instr_t *instr)
{
	DR_IR_NEEDS(instr->prev || instr == ilist->first, "an instruction of the list");
	*(instr->prev ? &instr->prev->next : &ilist->first) = NULL;
	ilist->last = instr->prev;
	instr->prev = NULL;
}

void instrlist_set_translation_target(instrlist_t *ilist, app_pc pc)
{
	ilist->translation_target = pc;
}

app_pc instrlist_get_translation_target(instrlist_t *ilist)
{
	return ilist->translation_target;
}

void instrlist_set_auto_predicate(instrlist_t *ilist, dr_pred_type_t predicate)
{
	ilist->auto_predicate = predicate;
}

dr_pred_type_t instrlist_get_auto_predicate(instrlist_t *ilist)
{
	return ilist->auto_predicate;
}

bool instrlist_set_fall_through_target(instrlist_t *bb, app_pc target)
{
	bb->fall_through_target = target;
	return true;
}

bool instrlist_set_return_target(instrlist_t *bb, app_pc target)
{
	bb->return_target = target;
	return true;
}
