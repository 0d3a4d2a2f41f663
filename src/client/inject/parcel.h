// What is written into a process to start a host there: the boot image, and then its order.
#pragma once

#include "client/boot/boot.h"
#include "client/inject/inject.h"

extern const struct boot_header boot_image;

size_t parcel_size(const struct host_order *wanted);
// Returns the order within it. For a boot that is not at an exec, `pid` is the process.
struct boot_order *parcel_fill(void *parcel, const struct host_order *wanted, enum boot_reason reason,
			       pid_t pid);
