// Instructions whose memory operand counts from where they are.
#include "arch/x86_64/convention.h"
#include "client/cache/translate/writer.h"

enum {
	REX = 0x40,
	REX_W = 8,
	REX_R = 4,
	REX_X = 2,
	REX_B = 1,
	VEX_2 = 0xc5,
	VEX_NOT_X = 0x40,
	VEX_NOT_B = 0x20
};
enum { MODRM_MIDDLE = 0x38, MODRM_LONG = 0x80, MODRM_INDEXED = 4, INDEX_NONE = 0x25, LEA = 0x8d };

static void write_slot_move(struct writer *w, uint8_t opcode, unsigned gpr, unsigned offset)
{
	put_8(w, 0x65);
	put_8(w, REX | REX_W | (gpr >> 3) * REX_R);
	put_8(w, opcode);
	put_8(w, (gpr & 7) << 3 | MODRM_INDEXED);
	put_8(w, INDEX_NONE);
	put_32(w, offset);
}

void write_spill(struct writer *w, unsigned gpr, unsigned offset)
{
	write_slot_move(w, 0x89, gpr, offset);
}

void write_reload(struct writer *w, unsigned gpr, unsigned offset)
{
	write_slot_move(w, 0x8b, gpr, offset);
}

static void write_constant(struct writer *w, unsigned gpr, uint64_t value)
{
	put_8(w, REX | REX_W | gpr >> 3);
	put_8(w, 0xb8 | (gpr & 7)); // movabs
	put_64(w, value);
}

static bool has_long_vex(const struct source *source)
{
	return source->outline.has_vex && source->bytes[source->outline.opcode_at] != VEX_2;
}

// With no base and no index, which takes one byte more.
static bool write_absolute(struct writer *w, const struct source *source, uint64_t named)
{
	struct outline outline = source->outline;
	bool names_index = has_long_vex(source) ? !(source->bytes[outline.opcode_at + 1] & VEX_NOT_X)
						: outline.rex & REX_X;
	if (!fits_32((int64_t)named) || names_index || outline.size == OUTLINE_LONGEST)
		return false;
	put_bytes(w, source->bytes, outline.modrm_at);
	put_8(w, (source->bytes[outline.modrm_at] & MODRM_MIDDLE) | MODRM_INDEXED);
	put_8(w, INDEX_NONE);
	put_32(w, named);
	put_bytes(w, source->bytes + outline.modrm_at + 5, outline.immediate_size);
	return true;
}

// No instruction with a ModRM memory operand uses these three without naming them.
static unsigned unused_register(const struct source *source)
{
	const uint8_t *escape = source->bytes + source->outline.opcode_at;
	unsigned used = 1U << (source->bytes[source->outline.modrm_at] >> 3 & 7);
	if (source->outline.has_vex)
		used |= 1U << (~escape[*escape == VEX_2 ? 1 : 2] >> 3 & 7);
	return !(used >> RSI & 1) ? RSI : !(used >> RDI & 1) ? RDI : RBP;
}

static void write_through_register(struct writer *w, const struct source *source, uint64_t named)
{
	struct outline outline = source->outline;
	unsigned middle = source->bytes[outline.modrm_at] >> 3 & 7;
	// A load of a whole register can use that one.
	bool is_load = source->bytes[outline.opcode_at] == 0x8b && outline.opcode_at == (outline.rex != 0) &&
		       middle != RSP;
	unsigned gpr = is_load ? middle | (outline.rex & REX_R) << 1 : unused_register(source);
	write_spill(w, gpr, AT_SPILL);
	write_constant(w, gpr, named);
	uint8_t *copy = w->at;
	put_bytes(w, source->bytes, outline.size);
	copy[outline.modrm_at] = (uint8_t)(MODRM_LONG | middle << 3 | (gpr & 7));
	*(loose32 *)(copy + outline.modrm_at + 1) = 0;
	if (has_long_vex(source))
		copy[outline.opcode_at + 1] |= VEX_NOT_B;
	else if (outline.rex)
		copy[outline.opcode_at - 1] = (uint8_t)((outline.rex & ~REX_B) | gpr >> 3);
	if (!is_load)
		write_reload(w, gpr, AT_SPILL);
	writer_end_piece(w, PIECE_SPILLED + gpr, outline.size);
}

void write_copy(struct writer *w, const struct source *source)
{
	struct outline outline = source->outline;
	uint64_t named = outline.is_pc_relative ? outline_operand(outline, source->bytes, source->origin) : 0;
	int64_t distance = (int64_t)(named - (uint64_t)(w->at + outline.size));
	if (!outline.is_pc_relative || outline.is_narrow || fits_32(distance)) {
		uint8_t *copy = w->at;
		put_bytes(w, source->bytes, outline.size);
		if (outline.is_pc_relative)
			*(loose32 *)(copy + outline.modrm_at + 1) = (uint32_t)distance;
		bool is_repeated = outline.role == ROLE_STRING && !w->is_plain;
		writer_end_piece(w, is_repeated ? PIECE_REPEATED : PIECE_COPY, outline.size);
	} else if (write_absolute(w, source, named)) {
		writer_end_piece(w, PIECE_INTACT, outline.size);
	} else if (source->bytes[outline.opcode_at] == LEA && (outline.rex & REX_W)) {
		write_constant(w, (source->bytes[outline.modrm_at] >> 3 & 7) | (outline.rex & REX_R) << 1,
			       named);
		writer_end_piece(w, PIECE_INTACT, outline.size);
	} else {
		write_through_register(w, source, named);
	}
}

void write_target_load(struct writer *w, const struct source *source)
{
	struct outline outline = source->outline;
	const uint8_t *modrm = source->bytes + outline.modrm_at;
	uint64_t named = outline.is_pc_relative ? outline_operand(outline, source->bytes, source->origin) : 0;
	bool is_far = outline.is_pc_relative && !fits_32((int64_t)(named - (uint64_t)w->at) - SEQUENCE_BYTES);
	is_far |= outline.is_pc_relative && !fits_32((int64_t)(named - (uint64_t)w->at));
	if (is_far)
		write_constant(w, RCX, named);
	for (const uint8_t *prefix = source->bytes; prefix < source->bytes + outline.opcode_at; prefix++)
		if (*prefix == 0x64 || *prefix == 0x65 || (*prefix == 0x67 && !outline.is_pc_relative))
			put_8(w, *prefix);
	if (is_far) {
		put(w, "\x48\x8b\x09"); // mov (%rcx), %rcx
		return;
	}
	put_8(w, REX | REX_W | (outline.rex & (REX_X | REX_B)));
	put_8(w, 0x8b);
	put_8(w, (*modrm & ~MODRM_MIDDLE) | RCX << 3);
	if (outline.is_pc_relative)
		put_distance(w, (void *)named);
	else
		put_bytes(w, modrm + 1, outline.size - outline.modrm_at - 1U);
}
