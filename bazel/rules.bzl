"""The C++ rules with this project's flags, which hold in an outside workspace too."""

COPTS = ["-std=c++20", "-fvisibility=hidden"]
_WARNINGS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers"]

def _with_headers(rule, headers, deps, **kwargs):
    rule(
        copts = COPTS + _WARNINGS + ["-includebazel/%s.h" % headers],
        deps = deps + [Label("//bazel:" + headers)],
        **kwargs
    )

def profctl_library(name, deps = [], **kwargs):
    _with_headers(native.cc_library, "common_headers", deps, name = name, **kwargs)

def profctl_binary(name, deps = [], **kwargs):
    _with_headers(native.cc_binary, "common_headers", deps, name = name, **kwargs)

def profctl_python_module(name, srcs, deps = []):
    """NAME.abi3.so: an extension for CPython 3.10 and later, over libprofctl.so."""
    native.cc_binary(
        name = name + ".abi3.so",
        srcs = srcs + ["//server:libprofctl.so"],
        copts = COPTS + _WARNINGS + ["-fno-exceptions"],
        local_defines = ["Py_LIMITED_API=0x030A0000"],
        linkopts = ["-Wl,--as-needed"],
        linkshared = True,
        deps = deps + ["//agent:headers", "//agent/bridge:interface"],
    )

def profctl_test(name, deps, size = "medium", **kwargs):
    _with_headers(
        native.cc_test,
        "test_headers",
        deps + ["@profctl_deps//:gtest_main"],
        name = name,
        size = size,
        srcs = [name + ".cc"],
        **kwargs
    )

def _generated_library(name, proto, kind, generator, deps, alwayslink = False):
    outs = [proto.removesuffix("proto") + kind + extension for extension in [".cc", ".h"]]
    native.genrule(
        name = name + "_sources",
        srcs = native.glob(["**/*.proto"]),
        outs = outs,
        cmd = "file=$(location {proto}); $(location @profctl_deps//:protoc) -I$${{file%/{proto}}} {generator} $$file".format(
            proto = proto,
            generator = generator,
        ),
        tools = ["@profctl_deps//:grpc_cpp_plugin", "@profctl_deps//:protoc"],
    )
    native.cc_library(
        name = name,
        srcs = outs[:1],
        hdrs = outs[1:],
        copts = COPTS + ["-w"],
        includes = ["."],
        alwayslink = alwayslink,
        deps = deps,
    )

def profctl_messages(name, proto, deps = [], alwayslink = False):
    """The C++ classes of the messages in `proto`."""
    _generated_library(name, proto, "pb", "--cpp_out=$(RULEDIR)", deps + ["@profctl_deps//:protobuf"], alwayslink)

def profctl_service(name, proto, deps):
    """The C++ stub and base class of the gRPC service in `proto`."""
    generator = "--grpc_out=$(RULEDIR) --plugin=protoc-gen-grpc=$(location @profctl_deps//:grpc_cpp_plugin)"
    _generated_library(name, proto, "grpc.pb", generator, deps + ["@profctl_deps//:grpc"])
