// What the library offers to the small program that a private loader runs: see program/main.c.
#pragma once

#include "client/boot/boot.h"
#include "client/host/core/malloc.h"
#include "client/host/threads.h"
#include "dr_defines.h"

// See host_spare_process().
DR_API void stylet_spare_process(int status);
__attribute__((noreturn)) DR_API void stylet_host_main(const struct boot_order *order);
