// Seeded threads, each as the events that it would send and the steps that it really took.
#pragma once

#include "support.h"

struct model_thread {
	VECTOR(struct trace_event) events;
	step_list steps;
};

typedef VECTOR(struct model_thread) model;

// They call, return, make tail calls and throw. No two events of a thread have the same time.
model model_create(uint64_t seed, size_t threads, size_t events_each, uint32_t functions);
// Hands the events over in interleaved batches of up to `most_batch`, with a flush now and then.
void model_write(const model *threads, const struct rig *rig, uint64_t seed, size_t most_batch);
void model_free(model *threads);
