#pragma once

// The clients have ended: drops what instrumentation and its extensions hold, so that others can be set up.
void instrumentation_forget(void);

// Its parts.
void raw_tls_forget(void);
void drreg_forget(void);
void drx_buffers_forget(void);
