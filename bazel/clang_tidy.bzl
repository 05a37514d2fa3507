"""An aspect that runs clang-tidy on each translation unit, and on our headers that it includes.

Each unit is one action, so the disk cache keeps its verdict until it, a header that it may include,
.clang-tidy or the tool changes. `./dev lint` runs it.
"""

# clang-tidy ignores #line, so awk turns a unit's line numbers back into its files'.
_COMMAND = r"""
set -o pipefail
"$1" --quiet --config-file="$2" "$3" -- "${@:5}" | awk -F: '
  NR == FNR { if (/^#line 1 /) { split($0, part, "\""); top = NR }; place[NR] = part[2] ":" NR - top; next }
  $1 ~ /[.]unit[.]cc$/ { sub(/^[^:]*:[^:]*/, place[$2]) }
  { print }' "$3" - && touch "$4"
"""

def _compiler_flags(ctx, compilation):
    toolchain = ctx.attr._cc_toolchain[cc_common.CcToolchainInfo]
    prefix, _, compiler = toolchain.compiler_executable.rpartition("/bin/")
    target = compiler.removesuffix("-gcc")

    flags = ctx.actions.args()
    flags.add_all([
        "--target=" + target,
        "--gcc-toolchain=" + prefix,
        "--sysroot={}/{}/sysroot".format(prefix, target),
        "-isystem{}/include".format(prefix),
        "-DNDEBUG",
        "-Wthread-safety",
    ])
    flags.add_all([flag for flag in ctx.rule.attr.copts if not flag.startswith("-include")])
    flags.add_all(compilation.defines, format_each = "-D%s")
    flags.add_all(ctx.rule.attr.local_defines, format_each = "-D%s")
    flags.add_all(compilation.quote_includes, before_each = "-iquote")
    flags.add_all(compilation.includes, format_each = "-I%s")

    # `includes = [...]` makes system folders, in which clang-tidy reports nothing. That is right
    # only for generated code and other people's.
    for folder in compilation.system_includes.to_list():
        is_ours = not folder.startswith(ctx.bin_dir.path) and not folder.startswith("external/")
        flags.add("-I" if is_ours else "-isystem", folder)
    return flags

def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind not in ["cc_binary", "cc_library", "cc_test"]:
        return []
    compilation = cc_common.merge_compilation_contexts(compilation_contexts = [
        each[CcInfo].compilation_context
        for each in [target] + getattr(ctx.rule.attr, "implementation_deps", [])
    ])
    flags = _compiler_flags(ctx, compilation)
    headers = [header for header in compilation.headers.to_list() if header.extension != "gch"]
    verdicts = []
    for source in ctx.rule.files.srcs:
        is_ours = source.is_source or source.basename.endswith(".unit.cc")
        if not is_ours or source.extension not in ["c", "cc"]:
            continue
        verdict = ctx.actions.declare_file("_tidy/{}/{}.ok".format(ctx.label.name, source.path))
        ctx.actions.run_shell(
            inputs = [source, ctx.file._config] + headers,
            outputs = [verdict],
            command = _COMMAND,
            arguments = [ctx.attr.clang_tidy, ctx.file._config.path, source.path, verdict.path, flags],
            mnemonic = "ClangTidy",
            progress_message = "clang-tidy " + source.path,
        )
        verdicts.append(verdict)
    return [OutputGroupInfo(clang_tidy = verdicts)]

clang_tidy = aspect(
    _clang_tidy_impl,
    attrs = {
        "clang_tidy": attr.string(doc = "The absolute path of the program."),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
)
