#include "arch/x86_64/scan.h"

#include <emmintrin.h>

#include "arch/x86_64/decode.h"

enum { LANES = 16 };

static inline __m128i load(const uint8_t *bytes)
{
	return _mm_loadu_si128((const __m128i *)bytes);
}

static inline __m128i equal(__m128i bytes, uint8_t value)
{
	return _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)value));
}

static inline __m128i matches(__m128i bytes, uint8_t mask, uint8_t value)
{
	return equal(_mm_and_si128(bytes, _mm_set1_epi8((char)mask)), value);
}

static inline unsigned lanes_set(__m128i lanes)
{
	return (unsigned)_mm_movemask_epi8(lanes);
}

// Lanes that hold the last byte before a 32-bit distance whose top byte is within `reach` of zero.
static inline unsigned long_reference_lanes(const uint8_t *at, uint8_t reach)
{
	__m128i before = load(at - 1);
	__m128i here = load(at);
	__m128i call_or_jump = matches(here, 0xfe, 0xe8);
	__m128i operand = matches(here, 0xc7, 0x05);
	__m128i jcc = _mm_and_si128(equal(before, 0x0f), matches(here, 0xf0, 0x80));
	__m128i xbegin = _mm_and_si128(equal(before, 0xc7), equal(here, 0xf8));
	__m128i top = _mm_add_epi8(load(at + 4), _mm_set1_epi8((char)reach));
	__m128i near = _mm_cmpeq_epi8(_mm_min_epu8(top, _mm_set1_epi8((char)(2 * reach - 1))), top);
	__m128i any = _mm_or_si128(_mm_or_si128(call_or_jump, operand), _mm_or_si128(jcc, xbegin));
	return lanes_set(_mm_and_si128(any, near));
}

static inline unsigned short_branch_lanes(const uint8_t *at)
{
	__m128i here = load(at);
	__m128i jcc_or_loop = _mm_or_si128(matches(here, 0xf0, 0x70), matches(here, 0xfc, 0xe0));
	return lanes_set(_mm_or_si128(jcc_or_loop, equal(here, 0xeb)));
}

// The lanes at an offset, with one byte before them and four after; zeros stand in for what the code lacks.
enum { BLOCK_SIZE = 1 + LANES + 4 };

static inline const uint8_t *block_at(const struct scanned_code *code, size_t offset, uint8_t *spare)
{
	if (offset >= 1 && offset - 1 + BLOCK_SIZE <= code->size)
		return code->bytes + offset;
	for (size_t i = 0; i < BLOCK_SIZE; i++)
		spare[i] = offset + i >= 1 && offset + i - 1 < code->size ? code->bytes[offset + i - 1] : 0;
	return spare + 1;
}

static inline unsigned lanes_below(size_t count)
{
	return count >= LANES ? 0xffff : (1U << count) - 1;
}

enum { BATCH = 1024, STRIDE = 4 * LANES };

// Lists the places in a batch that may hold a long reference. Returns how many there are.
static size_t list_places(const struct scanned_code *code, size_t from, size_t size, uint8_t reach,
			  uint16_t places[BATCH + 8])
{
	size_t count = 0;
	for (size_t at = 0; at < size; at += STRIDE) {
		uint64_t lanes = 0;
		const uint8_t *bytes = code->bytes + from + at;
		if (from + at > 0 && at + STRIDE <= size && from + at + STRIDE + 4 <= code->size) {
#pragma GCC unroll 4
			for (size_t i = 0; i < STRIDE; i += LANES)
				lanes |= (uint64_t)long_reference_lanes(bytes + i, reach) << i;
		} else {
			uint8_t spare[BLOCK_SIZE];
			for (size_t i = 0; i < STRIDE && at + i < size; i += LANES)
				lanes |= (uint64_t)(long_reference_lanes(block_at(code, from + at + i, spare),
									 reach) &
						    lanes_below(size - at - i))
					 << i;
		}
		// In fixed rounds, because the number of places is unpredictable.
		do {
#pragma GCC unroll 8
			for (int i = 0; i < 7; i++) {
				places[count] =
					(uint16_t)(at + (unsigned)__builtin_ctzll(lanes | 1ULL << 63));
				count += lanes != 0;
				lanes &= lanes - 1;
			}
		} while (lanes);
	}
	return count;
}

void scan_long_references(const struct scanned_code *code, size_t from, size_t to, uint64_t low,
			  uint64_t high, sightings *found)
{
	uint64_t first = code->address + from < low ? code->address + from : low;
	uint64_t last = code->address + to > high ? code->address + to : high;
	uint64_t reach = ((last - first + LONGEST_INSTRUCTION) >> 24) + 1;
	if (to + 4 > code->size)
		to = code->size > 4 ? code->size - 4 : 0;
	for (; from < to; from += BATCH) {
		uint16_t places[BATCH + 8];
		size_t place_count = list_places(code, from, to - from < BATCH ? to - from : BATCH,
						 reach < 128 ? (uint8_t)reach : 128, places);
		vector_reserve(found, place_count);
		struct sighting *next = found->items + found->count;
		const uint8_t *bytes = code->bytes + from;
		uint64_t address = code->address + from;
		for (size_t i = 0; i < place_count; i++) {
			const uint8_t *at = bytes + places[i];
			uint64_t source = address + places[i];
			uint64_t target = source + 5 + (uint64_t)signed_field(at + 1, 4);
			// SIGHTED_CALL, SIGHTED_JUMP or SIGHTED_OPERAND, without a branch.
			*next = (struct sighting){ source, target, (*at != 0xe8) + (*at < 0x40) };
			next += target - low < high - low;
		}
		found->count = (size_t)(next - found->items);
	}
}

void scan_short_branches(const struct scanned_code *code, size_t from, size_t to, uint64_t low, uint64_t high,
			 sightings *found)
{
	const __m128i steps = _mm_setr_epi8(2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17);
	const __m128i span = _mm_set1_epi8((char)(high - low > 255 ? 255 : high - low - 1));
	for (size_t offset = from; offset < to; offset += LANES) {
		uint8_t spare[BLOCK_SIZE];
		const uint8_t *block = block_at(code, offset, spare);
		// The low byte of each target's distance from `low` rules most out.
		__m128i from_low = _mm_add_epi8(_mm_add_epi8(load(block + 1), steps),
						_mm_set1_epi8((char)(code->address + offset - low)));
		unsigned near = lanes_set(_mm_cmpeq_epi8(_mm_min_epu8(from_low, span), from_low));
		for (unsigned lanes = near & short_branch_lanes(block) & lanes_below(to - offset); lanes;
		     lanes &= lanes - 1) {
			unsigned lane = (unsigned)__builtin_ctz(lanes);
			uint64_t source = code->address + offset + lane;
			uint64_t target = source + 2 + (uint64_t)signed_field(block + lane + 1, 1);
			if (target - low < high - low)
				vector_push(found, (struct sighting){ source, target, SIGHTED_JUMP });
		}
	}
}

bool scan_for_switch(const struct scanned_code *code, size_t from, size_t to)
{
	for (size_t offset = from; offset < to; offset += LANES) {
		uint8_t spare[BLOCK_SIZE];
		const uint8_t *block = block_at(code, offset, spare);
		__m128i modrm = load(block + 1);
		__m128i is_jump = _mm_or_si128(matches(modrm, 0xf8, 0xe0), matches(modrm, 0x3f, 0x24));
		if (lanes_set(_mm_and_si128(equal(load(block), 0xff), is_jump)) & lanes_below(to - offset))
			return true;
	}
	return false;
}

static inline __m128i syscall_lanes(const uint8_t *at)
{
	return _mm_and_si128(equal(load(at), 0x0f), equal(load(at + 1), 0x05));
}

// Several times as quick as memmem(), which takes a two-byte needle one byte at a time.
size_t scan_for_syscall(const struct scanned_code *code, size_t from)
{
	const uint8_t *bytes = code->bytes;
	size_t offset = from;
	for (; offset + 64 < code->size; offset += 64) {
		const uint8_t *at = bytes + offset;
		if (lanes_set(_mm_or_si128(_mm_or_si128(syscall_lanes(at), syscall_lanes(at + 16)),
					   _mm_or_si128(syscall_lanes(at + 32), syscall_lanes(at + 48)))))
			break;
	}
	for (; offset + LANES < code->size; offset += LANES) {
		unsigned lanes = lanes_set(syscall_lanes(bytes + offset));
		if (lanes)
			return offset + (unsigned)__builtin_ctz(lanes);
	}
	for (; offset + 1 < code->size; offset++)
		if (bytes[offset] == 0x0f && bytes[offset + 1] == 0x05)
			return offset;
	return code->size;
}

static bool is_rex(uint8_t byte)
{
	return (byte & 0xf0) == 0x40;
}

// Whether `mov $imm32, %eax` may really be the end of something longer with that immediate.
static bool may_end_longer(const uint8_t *mov)
{
	static const uint8_t with_imm32[] = { 0x69, 0x81, 0xc7, 0xf7 };
	bool is_disp8 = (mov[-1] & 0xc0) == 0x40;
	bool is_sib = (mov[-1] & 0xc7) == 0x04;
	bool is_disp8_after_sib = (mov[-2] & 0xc7) == 0x44;
	return (is_rex(mov[-1]) && (mov[-1] & 1)) ||
	       ((is_disp8 || is_sib) && memchr(with_imm32, mov[-2], sizeof(with_imm32))) ||
	       (is_disp8_after_sib && memchr(with_imm32, mov[-3], sizeof(with_imm32)));
}

bool scan_number_load(const struct scanned_code *code, size_t offset)
{
	if (offset < 3 || offset + 7 > code->size)
		return false;
	const uint8_t *at = code->bytes + offset;
	if (at[0] == 0xb8) // mov $imm32, %eax
		return !at[3] && !at[4] && !may_end_longer(at);
	return at[0] == 0x48 && at[1] == 0xc7 && at[2] == 0xc0 && !at[5] && !at[6]; // mov $imm32, %rax
}
