#include "client/ir/forms.h"

#include "client/ir/internal.h"

enum { BUCKET_BITS = 15 };

static const struct ir_form *buckets[1 << BUCKET_BITS];

static void add_byte(uint64_t head[2], const uint8_t *bytes, size_t i)
{
	if (i < 8)
		head[0] |= (uint64_t)bytes[i] << 8 * i;
	else
		head[1] |= (uint64_t)bytes[i] << 8 * (i - 8);
	head[1] += 1ULL << 56;
}

static const struct ir_form **bucket_of(const uint64_t head[2])
{
	return &buckets[(head[0] + (head[1] >> 7) + head[1]) * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

static inline const struct ir_form *recall(const uint64_t head[2])
{
	const struct ir_form *form = __atomic_load_n(bucket_of(head), __ATOMIC_ACQUIRE);
	while (form && (form->head[0] != head[0] || form->head[1] != head[1]))
		form = form->next;
	return form;
}

static const struct ir_form *keep(struct ir_form *form)
{
	const struct ir_form **bucket = bucket_of(form->head);
	form->next = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);
	while (!__atomic_compare_exchange_n(bucket, &form->next, form, true, __ATOMIC_RELEASE,
					    __ATOMIC_ACQUIRE))
		continue;
	return form;
}

static void keep_beginning(const uint64_t head[2])
{
	if (recall(head))
		return;
	struct ir_form *beginning = ir_allocate(sizeof(*beginning));
	*beginning = (struct ir_form){ .head = { head[0], head[1] } };
	keep(beginning);
}

static size_t head_size_of(const struct meaning *m)
{
	// These have a part of what they are in the last byte.
	for (size_t i = 0; i < m->z.operand_count_visible; i++)
		if (m->z_operands[i].encoding == ZYDIS_OPERAND_ENCODING_IS4)
			return m->z.length;
	if (m->z.encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW)
		return m->z.length;
	return m->z.raw.disp.size     ? m->z.raw.disp.offset
	       : m->z.raw.imm[0].size ? m->z.raw.imm[0].offset
				      : m->z.length;
}

static struct field field_of(const struct meaning *m, size_t source)
{
	const ZydisDecodedOperand *o = &m->z_operands[source];
	if (source >= m->z.operand_count_visible || o->type == ZYDIS_OPERAND_TYPE_REGISTER ||
	    o->encoding == ZYDIS_OPERAND_ENCODING_IS4)
		return (struct field){ 0, 0 };
	if (o->type == ZYDIS_OPERAND_TYPE_MEMORY)
		return (struct field){ m->z.raw.disp.offset, m->z.raw.disp.size / 8 };
	bool is_second = source && m->z_operands[source - 1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	return (struct field){ m->z.raw.imm[is_second].offset, m->z.raw.imm[is_second].size / 8 };
}

static __attribute__((noinline)) const struct ir_form *learn(const uint8_t *bytes)
{
	struct meaning m;
	if (!meaning_of(bytes, &m))
		return NULL;
	uint64_t head[2] = { 0, 0 };
	for (size_t i = 0, size = head_size_of(&m); i < size; i++) {
		if (i)
			keep_beginning(head);
		add_byte(head, bytes, i);
	}
	const struct ir_form *known = recall(head);
	if (known)
		return known;

	size_t count = m.num_dsts + m.num_srcs;
	struct ir_form *form = ir_allocate(sizeof(*form) + count * sizeof(opnd_t));
	*form = (struct ir_form){
		.head = { head[0], head[1] },
		.opcode = m.opcode,
		.prefixes = m.prefixes,
		.length = m.z.length,
		.prefix_count = m.z.raw.prefix_count,
		.predicate = m.predicate,
		.num_dsts = m.num_dsts,
		.num_srcs = m.num_srcs,
		.displacement_scale = m.displacement_scale,
		.immediate = { m.z.raw.imm[0].offset, m.z.raw.imm[0].size / 8 },
		.effects = effects_of_operands(m.opcode, m.predicate, m.num_dsts, m.num_srcs, m.operands),
	};
	for (size_t i = 0; i < count; i++) {
		form->operands[i] = m.operands[i];
		form->fields[i] = field_of(&m, m.sources[i]);
		if (m.operands[i].kind == PC_kind || m.operands[i].kind == REL_ADDR_kind)
			form->relative = form->fields[i];
	}
	return keep(form);
}

const struct ir_form *form_find(const uint8_t *bytes, size_t head_size)
{
	uint64_t head[2] = { 0, 0 };
	size_t size = 0;
	for (; size + 1 < head_size; size++)
		add_byte(head, bytes, size);
	for (;;) {
		add_byte(head, bytes, size++);
		const struct ir_form *form = recall(head);
		if (!form)
			return learn(bytes);
		if (form->length)
			return form;
	}
}

void form_operands(const struct ir_form *form, const uint8_t *bytes, app_pc origin, opnd_t *operands)
{
	for (size_t i = 0; i < (size_t)form->num_dsts + form->num_srcs; i++) {
		opnd_t o = form->operands[i];
		struct field field = form->fields[i];
		if (field.size) {
			o.value = signed_field(bytes + field.at, field.size);
			if (o.kind == PC_kind || o.kind == REL_ADDR_kind) {
				o.value = (ptr_int_t)((uint64_t)o.value + (uint64_t)origin + form->length);
				if (o.aux & OPND_SHORT_ADDR)
					o.value = (uint32_t)o.value;
			} else if (o.kind == BASE_DISP_kind && field.size == 1) {
				o.value *= form->displacement_scale;
				o.aux |= o.value ? 0 : OPND_ENCODE_ZERO_DISP;
			} else if (o.kind == BASE_DISP_kind && o.base && o.value == (int8_t)o.value) {
				o.aux |= OPND_FORCE_FULL_DISP;
			}
		}
		operands[i] = o;
	}
}
