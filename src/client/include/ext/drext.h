// Results that extensions share.
#pragma once

typedef enum _drext_status_t {
	DREXT_SUCCESS,
	DREXT_ERROR,
	DREXT_ERROR_INCOMPATIBLE_STATE,
	DREXT_ERROR_NOT_IMPLEMENTED,
} drext_status_t;
