"""Usage: neighbour.py LIBRARY before|after

Loads profctl before or after a library that has its own gRPC, protobuf and Abseil. It prints its
port, and answers the lines `is_recording` and `use`. The second has the library work out 54.
"""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor


def use_tensorflow(tf):
    matrix = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    square = tf.function(lambda x: tf.reduce_sum(tf.matmul(x, x)))
    # Through a protobuf message and back.
    return float(tf.io.parse_tensor(tf.io.serialize_tensor(square(matrix)), tf.float32))


def use_jax(jax):
    matrix = jax.numpy.array([[1.0, 2.0], [3.0, 4.0]])
    return float(jax.jit(lambda x: (x @ x).sum())(matrix))


def use_grpc(grpc):
    double = grpc.unary_unary_rpc_method_handler(lambda request, _: b"%d" % (2 * int(request)))
    handler = grpc.method_handlers_generic_handler("Numbers", {"Double": double})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
            return float(channel.unary_unary("/Numbers/Double")(b"27", timeout=30))
    finally:
        server.stop(None).wait()


def main(name, order):
    def use():
        library = importlib.import_module(name)
        return {"tensorflow": use_tensorflow, "jax": use_jax, "grpc": use_grpc}[name](library)

    if order == "after":
        assert use() == 54
    import profctl

    assert (name in sys.modules) == (order == "after")
    server = profctl.serve("127.0.0.1:0")
    print(server.port, flush=True)
    for command in sys.stdin:
        if command == "is_recording\n":
            print(int(profctl.is_recording()), flush=True)
            continue
        with profctl.span("neighbour"):
            answer = use()
        print(answer, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
