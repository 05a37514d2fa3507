/* A worker in C99. It prints its port, and works until its input is closed. */

#include <profctl/c_api.h>
#include <stdio.h>

#include "input.h"

int main(void) {
  static profctl_site site;
  const profctl_options options = {
      .size = sizeof options, .listen = profctl_text_of("127.0.0.1:0"), .rank = 3, .world_size = 4};
  profctl_server* server = profctl_serve(&options);
  if (profctl_server_error(server)) {
    fprintf(stderr, "%s\n", profctl_server_error(server));
    return 1;
  }
  printf("%d\n", profctl_server_port(server));
  fflush(stdout);

  for (int64_t step = 0; InputIsOpen(); ++step) {
    const profctl_milestone milestone = profctl_step_begin(step);
    if (profctl_is_recording(PROFCTL_KIND_SPAN)) {
      profctl_span_end(profctl_span_begin(&site, PROFCTL_KIND_SPAN, profctl_text_of("from_c")));
    }
    profctl_milestone_end(milestone);
  }
  profctl_server_close(server);
  return 0;
}
