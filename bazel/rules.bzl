"""The C++ rules with this project's flags, which hold in an outside workspace too."""

load(":unity.bzl", "unity_sources")

COPTS = ["-std=c++20", "-fvisibility=hidden"]

# Optimizing a test's own code takes far longer than running it.
TEST_COPTS = COPTS + ["-O0", "-U_FORTIFY_SOURCE"]
_WARNINGS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-subobject-linkage"]

def _compiled(rule, name, srcs, deps, units = 1, copts = COPTS, headers = "common_headers", **kwargs):
    rule(
        name = name,
        srcs = unity_sources(name, srcs, units),
        copts = copts + _WARNINGS + ["-includebazel/%s.h" % headers],
        deps = deps + [Label("//bazel:" + headers)],
        **kwargs
    )

def profctl_library(name, srcs = None, hdrs = None, deps = [], **kwargs):
    """A C++ library.

    Args:
      name: by convention, the folder's.
      srcs: with neither this nor `hdrs`, the library has all the C++ files of its folder.
      hdrs: see `srcs`.
      deps: what it includes, apart from Abseil and protobuf, which it always has.
      **kwargs: those of cc_library, and `units`, the number of translation units (default 1).
    """
    if srcs == None and hdrs == None:
        srcs, hdrs = native.glob(["*.cc"]), native.glob(["*.h"])
    if srcs:
        _compiled(native.cc_library, name, srcs, deps, hdrs = hdrs, **kwargs)
    else:
        native.cc_library(name = name, hdrs = hdrs, deps = deps, **kwargs)

def profctl_binary(name, srcs = [], deps = [], **kwargs):
    _compiled(native.cc_binary, name, srcs, deps, **kwargs)

def profctl_python_module(name, srcs, deps = []):
    """NAME.abi3.so: an extension for CPython 3.10 and later, over libprofctl.so."""
    native.cc_binary(
        name = name + ".abi3.so",
        srcs = unity_sources(name, srcs, 1) + ["//server:libprofctl.so"],
        copts = COPTS + _WARNINGS + ["-fno-exceptions"],
        local_defines = ["Py_LIMITED_API=0x030A0000"],
        linkopts = ["-Wl,--as-needed"],
        linkshared = True,
        deps = deps + ["//agent:headers", "//agent/bridge:interface"],
    )

def profctl_test(name, deps, copts = TEST_COPTS, **kwargs):
    _compiled(native.cc_test, name, [name + ".cc"], deps, copts = copts, headers = "test_headers", **kwargs)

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
        copts = COPTS + ["-w", "-includebazel/common_headers.h"],
        includes = ["."],
        alwayslink = alwayslink,
        deps = deps + [Label("//bazel:common_headers")],
    )

def profctl_messages(name, proto, deps = [], alwayslink = False):
    """The C++ classes of the messages in `proto`."""
    _generated_library(name, proto, "pb", "--cpp_out=$(RULEDIR)", deps, alwayslink)

def profctl_service(name, proto, deps):
    """The C++ stub and base class of the gRPC service in `proto`."""
    generator = "--grpc_out=$(RULEDIR) --plugin=protoc-gen-grpc=$(location @profctl_deps//:grpc_cpp_plugin)"
    _generated_library(name, proto, "grpc.pb", generator, deps + ["@profctl_deps//:grpc"])
