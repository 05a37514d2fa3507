"""Repositories that come from the toolchain's prefix, so that Bazel downloads nothing."""

# Each target of @profctl_deps, and the pkg-config modules behind it.
_LIBRARIES = {
    "absl": [
        "absl_crc32c",
        "absl_flat_hash_map",
        "absl_flat_hash_set",
        "absl_statusor",
        "absl_str_format",
        "absl_strings",
        "absl_time",
    ],
    "cli11": [],
    "grpc": ["grpc++"],
    "gtest": ["gmock"],
    "gtest_main": ["gmock_main"],
    "json": [],
    "libdeflate": ["libdeflate"],
    "nghttp2": ["libnghttp2"],
    "openssl": ["openssl"],
    "prometheus": ["prometheus-cpp-pull"],
    "protobuf": ["protobuf"],
    "simdjson": ["simdjson"],
    "spdlog": ["spdlog"],
    "zlib": ["zlib"],
    "zstd": ["libzstd"],
}

_PROGRAMS = ["esbuild", "grpc_cpp_plugin", "protoc"]

def _stand_in_rules_impl(ctx):
    ctx.file(ctx.attr.package + "BUILD.bazel")
    ctx.file(ctx.attr.package + ctx.attr.file, "".join([
        "def {0}(**kwargs):\n    {1}\n".format(
            rule,
            "native.%s(**kwargs)" % rule if ctx.attr.forward else "pass",
        )
        for rule in ctx.attr.rules
    ]))

_stand_in_rules = repository_rule(_stand_in_rules_impl, attrs = {
    "file": attr.string(default = "defs.bzl"),
    "forward": attr.bool(default = True),
    "package": attr.string(),
    "rules": attr.string_list(),
})

def _pkg_config(ctx, prefix, flag, modules):
    if not modules:
        return []
    result = ctx.execute(
        [prefix + "/bin/pkg-config", flag] + modules,
        environment = {"PKG_CONFIG_PATH": prefix + "/lib/pkgconfig"},
    )
    if result.return_code:
        fail(result.stderr)
    return [word for word in result.stdout.strip().split(" ") if word]

def _prefix_libraries_impl(ctx):
    prefix = ctx.getenv("CONDA_PREFIX")
    if not prefix:
        fail("CONDA_PREFIX is not set: run Bazel as `./dev bazel ...`, which supplies the toolchain")
    for tool in _PROGRAMS:
        ctx.symlink(prefix + "/bin/" + tool, tool)
    build = [
        'package(default_visibility = ["//visibility:public"])',
        "exports_files(%r)" % _PROGRAMS,
        # Its pkg-config file asks for modules that the toolchain does not have.
        "cc_library(name = 'elfutils', linkopts = %r)" %
        ["-Wl,--as-needed", "-Wl,-rpath," + prefix + "/lib", "-L" + prefix + "/lib", "-ldw", "-lelf"],
    ]
    ctx.symlink(prefix + "/targets/x86_64-linux/include", "cuda")

    # Only the headers: the agent loads CUPTI at run time.
    build.append("cc_library(name = 'cupti', hdrs = glob(['cuda/*.h', 'cuda/crt/*', 'cuda/nvtx3/**']), includes = ['cuda'])")
    for name, modules in _LIBRARIES.items():
        flags = _pkg_config(ctx, prefix, "--cflags", modules)
        defines = depset([flag[2:] for flag in flags if flag.startswith("-D")]).to_list()
        linkopts = ["-Wl,--as-needed", "-Wl,-rpath," + prefix + "/lib"]
        linkopts += _pkg_config(ctx, prefix, "--libs", modules)
        build.append("cc_library(name = %r, defines = %r, linkopts = %r)" % (name, defines, linkopts))
    ctx.file("BUILD.bazel", "\n".join(build))

_prefix_libraries = repository_rule(_prefix_libraries_impl)

def _unless_defined(rule, name, **kwargs):
    if not native.existing_rule(name):
        rule(name = name, **kwargs)

# buildifier: disable=unnamed-macro
def profctl_dependencies():
    """Defines @profctl_deps and stand-ins for the rule sets that Bazel 7 would download.

    A repository that the calling WORKSPACE has already defined is left as it is.
    """
    _unless_defined(
        _stand_in_rules,
        "rules_cc",
        package = "cc/",
        rules = ["cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"],
    )
    _unless_defined(_stand_in_rules, "rules_python", package = "python/", rules = ["py_binary", "py_test"])
    _unless_defined(
        _stand_in_rules,
        "bazel_skylib",
        file = "bzl_library.bzl",
        forward = False,
        rules = ["bzl_library"],
    )
    _unless_defined(_prefix_libraries, "profctl_deps")
