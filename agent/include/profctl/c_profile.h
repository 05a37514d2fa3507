/* The C interface of the profile that a process keeps of itself. <profctl/profile.h> wraps it, and
 * explains each function.
 *
 *   profctl_result* result = profctl_set_state(profctl_text_of("run"));
 *   if (profctl_result_error(result)) fprintf(stderr, "%s\n", profctl_result_error(result));
 *   profctl_result_free(result);
 *
 * Every function is thread-safe, and none may be called from a signal handler. */

#ifndef PROFCTL_C_PROFILE_H_
#define PROFCTL_C_PROFILE_H_

#include "profctl/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Pass each one to profctl_result_free. Null means that memory ran out, and is safe to pass. */
typedef struct profctl_result profctl_result;

/* Why the call failed, or null if it worked. This and the text are valid until the result is
 * freed. */
PROFCTL_EXPORT const char* profctl_result_error(const profctl_result* result) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT profctl_text profctl_result_text(const profctl_result* result) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT void profctl_result_free(profctl_result* result) PROFCTL_NOEXCEPT;

typedef struct profctl_setting {
  profctl_text key;
  profctl_text value;
} profctl_setting;

PROFCTL_EXPORT profctl_result* profctl_set_config(const profctl_setting* settings,
                                                  size_t count) PROFCTL_NOEXCEPT;
/* The text is each key and then its value, each followed by a NUL. */
PROFCTL_EXPORT profctl_result* profctl_get_config(void) PROFCTL_NOEXCEPT;

PROFCTL_EXPORT profctl_result* profctl_set_state(profctl_text state) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT profctl_result* profctl_pause(void) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT profctl_result* profctl_resume(void) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT profctl_result* profctl_dump(int finished) PROFCTL_NOEXCEPT;
PROFCTL_EXPORT profctl_result* profctl_dumps(int reset, profctl_text format, profctl_text sort_by,
                                             int ascending) PROFCTL_NOEXCEPT;

#ifdef __cplusplus
}
#endif

#endif /* PROFCTL_C_PROFILE_H_ */
