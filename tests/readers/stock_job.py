"""A JAX or TensorFlow job with that library's own profiler server. Steps when it is told to."""

import sys

library, port = sys.argv[1], int(sys.argv[2])
if library == "jax":
    import jax

    jax.profiler.start_server(port)
    matrix = jax.numpy.ones((8, 8))
    work = jax.jit(lambda x: x @ x)

    def step(number):
        with jax.profiler.StepTraceAnnotation("jax_train", step_num=number):
            work(matrix).block_until_ready()

    is_recording = jax.profiler.TraceAnnotation.is_enabled
else:
    import tensorflow as tf
    from tensorflow.python.profiler import trace

    tf.profiler.experimental.server.start(port)
    matrix = tf.ones((8, 8))
    work = tf.function(lambda x: tf.matmul(x, x, name="product"))

    def step(number):
        with tf.profiler.experimental.Trace("tf_train", step_num=number, _r=1):
            work(matrix).numpy()

    def is_recording():
        return trace.enabled


step(0)
print(port, flush=True)
for line in sys.stdin:
    if line.startswith("steps"):
        for number in range(int(line.split()[1])):
            step(number)
    print(int(is_recording()), flush=True)
