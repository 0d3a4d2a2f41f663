#pragma once

// The clients have ended: drops what they held, so that others can be set up.
void drx_buffers_forget(void);
