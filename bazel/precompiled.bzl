"""A rule that precompiles the headers that most files include.

A target depends on it, and passes `-include bazel/NAME.h`. Where its flags differ from these, GCC
reads the headers as usual. clang-tidy is not given them, so a missing #include still shows.
"""

def _precompiled_header_impl(ctx):
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    ctx.actions.write(header, "".join(["#include <%s>\n" % name for name in ctx.attr.headers]))
    source = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.symlink(output = source, target_file = header)

    toolchain = ctx.attr._cc_toolchain[cc_common.CcToolchainInfo]
    _, outputs = cc_common.compile(
        name = ctx.label.name,
        actions = ctx.actions,
        feature_configuration = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain),
        cc_toolchain = toolchain,
        srcs = [source],
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
        user_compile_flags = ctx.attr.copts + ["-xc++-header"],
    )
    precompiled = ctx.actions.declare_file(header.basename + ".gch")
    ctx.actions.symlink(output = precompiled, target_file = (outputs.pic_objects + outputs.objects)[0])
    context = cc_common.create_compilation_context(headers = depset([header, precompiled]))

    # The dependencies come along, because GCC rejects the file where their macros are not defined.
    return [cc_common.merge_cc_infos(cc_infos = [CcInfo(compilation_context = context)] + [dep[CcInfo] for dep in ctx.attr.deps])]

precompiled_header = rule(
    _precompiled_header_impl,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "headers": attr.string_list(),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
)
