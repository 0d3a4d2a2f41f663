// Changes a script by whole tokens and statements. Changes of bytes seldom get past the parser.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Returns the new size, or 0 if it found nothing to change.
size_t reword_script(uint8_t *text, size_t size, size_t most, unsigned seed);
