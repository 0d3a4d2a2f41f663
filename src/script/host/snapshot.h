// A private copy of the script's exported globals, as they were at one moment.
#pragma once

#include "script/host/host.h"

struct snapshot_table {
	const struct exported_global *global;
	VECTOR(uint8_t) bytes; // the rows, as the array lays them out
};

struct snapshot {
	VECTOR(struct snapshot_table) tables; // one for each of the script's exports
	struct frame_names *frame_names;      // or NULL
};

// Probed threads wait only for the copying. Fails if one of them is slow to leave its handler.
bool snapshot_take(struct script_host *host, struct snapshot *snapshot_ret, struct error *err);
void snapshot_free(struct snapshot *snapshot);

struct snapshot_value {
	int64_t number;
	char *text; // NULL for a number
};

struct snapshot_row {
	struct snapshot_value *keys, value;
	struct aggregate *aggregate; // in place of the value; or NULL
};

typedef VECTOR(struct snapshot_row) snapshot_rows;

// In the order of their keys, which all differ. Any thread may ask, once for each table, while the host
// lives.
snapshot_rows snapshot_read(const struct snapshot *snapshot, struct snapshot_table *table);
void snapshot_rows_free(snapshot_rows *rows, const struct array *array);
