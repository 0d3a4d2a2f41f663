// A script's globals in Prometheus's text format, version 0.0.4 (docs/json-and-prometheus.md).
#pragma once

#include "script/host/snapshot.h"

// Fails if there is nothing to export, or if two globals would give series of one name.
bool prometheus_check_names(const struct script *script, struct error *err);
void prometheus_write(FILE *out, struct snapshot *snapshot);
