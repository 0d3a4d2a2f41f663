// What the library offers to the small program that a private loader runs: see program/main.c.
#pragma once

#include <pthread.h>

#include "client/boot/boot.h"
#include "dr_defines.h"

__attribute__((noreturn)) DR_API void stylet_host_main(const struct boot_order *order);

// An alignment of 0 is the usual one.
DR_API void *stylet_allocate(size_t alignment, size_t size);
DR_API void *stylet_allocate_zeroed(size_t count, size_t size);
DR_API void *stylet_reallocate(void *block, size_t size);
DR_API void stylet_free(void *block);
DR_API size_t stylet_size_of(const void *block);

typedef int thread_creator(pthread_t *id_ret, const pthread_attr_t *attributes, void *(*run)(void *user),
			   void *user);

// Starts a thread of ours with the C library's function.
DR_API int stylet_create_thread(thread_creator *create, pthread_t *id_ret, const pthread_attr_t *attributes,
				void *(*run)(void *user), void *user);
