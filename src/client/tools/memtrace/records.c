#include "client/tools/memtrace/records.h"

enum { REMEMBERED = 1024, USUAL_BYTES = 4 };

static uint64_t zigzag(uint64_t change)
{
	return change << 1 ^ -(change >> 63);
}

static uint64_t unzigzag(uint64_t code)
{
	return code >> 1 ^ -(code & 1);
}

byte_list accesses_pack(uint64_t tid, const struct access *accesses, size_t count)
{
	uint64_t pc = 0, addresses[REMEMBERED] = { 0 };
	byte_list packed = { 0 };
	vector_reserve(&packed, USUAL_BYTES * count);
	bytes_append_varint(&packed, tid);
	for (size_t i = 0; i < count; i++) {
		struct access access = accesses[i];
		bytes_append_varint(&packed, zigzag(access_pc(access) - pc));
		pc = access_pc(access);
		bytes_append_varint(&packed,
				    (uint16_t)(access.kind >> ACCESS_PC_BITS << 1) | access.kind >> 63);
		bytes_append_varint(&packed, zigzag(access.address - addresses[pc % REMEMBERED]));
		addresses[pc % REMEMBERED] = access.address;
	}
	return packed;
}

static bool take(const uint8_t **at, const uint8_t *end, uint64_t *number_ret)
{
	*number_ret = 0;
	for (int shift = 0; *at < end && shift < 64; shift += 7) {
		*number_ret |= (uint64_t)(**at & 0x7f) << shift;
		if (*(*at)++ < 0x80)
			return true;
	}
	return false;
}

bool accesses_unpack(const uint8_t *bytes, size_t size, void (*visit)(uint64_t tid, struct access access))
{
	const uint8_t *end = bytes + size;
	uint64_t tid, pc = 0, addresses[REMEMBERED] = { 0 };
	if (!take(&bytes, end, &tid))
		return false;
	while (bytes < end) {
		uint64_t pc_change, how, change;
		if (!take(&bytes, end, &pc_change) || !take(&bytes, end, &how) || !take(&bytes, end, &change))
			return false;
		pc += unzigzag(pc_change);
		if (pc >> ACCESS_PC_BITS || how > UINT16_MAX)
			return false;
		addresses[pc % REMEMBERED] += unzigzag(change);
		visit(tid, (struct access){ addresses[pc % REMEMBERED],
					    how << 63 | how >> 1 << ACCESS_PC_BITS | pc });
	}
	return true;
}
