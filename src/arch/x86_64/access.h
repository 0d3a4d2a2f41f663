// Finds the instruction behind a watch's hit.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "protocol/access_form.h"

// Of the instruction that ends, or else starts, `offset` bytes into a function's code.
union access_form access_form_at(const uint8_t *code, size_t size, size_t offset, bool ends_there);
