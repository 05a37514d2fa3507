"""Joins a target's source files into a few translation units.

Most of the time to compile a small file goes to the headers and templates that its neighbours use
too. The price is that file-local names must differ within a target.
"""

def _unit_impl(ctx):
    # The files are copied in, not included, because compilers report unused constants and using
    # declarations only in the main file. #line keeps messages and debug information right.
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [ctx.outputs.out],
        command = """for file in "${@:2}"; do echo "#line 1 \\"$file\\""; cat "$file"; done >"$1" """,
        arguments = [file.path for file in [ctx.outputs.out] + ctx.files.srcs],
        mnemonic = "Unity",
        execution_requirements = {"no-sandbox": ""},
    )

_unit = rule(_unit_impl, attrs = {"out": attr.output(), "srcs": attr.label_list(allow_files = True)})

def unity_sources(name, srcs, units):
    """Gives `srcs` with its .cc files replaced by `units` files that hold them, in order.

    Args:
      name: the target's name.
      srcs: the target's sources.
      units: how many translation units to make. More of them rebuild sooner after an edit.

    Returns:
      The sources to compile.
    """
    files = sorted([file for file in srcs if file.endswith(".cc") and not file.startswith(":")])
    if len(files) <= units:
        return srcs
    joined = []
    for index in range(units):
        out = "{}_{}.unit.cc".format(name, index)
        part = files[index * len(files) // units:(index + 1) * len(files) // units]
        _unit(name = "{}_unit_{}".format(name, index), srcs = part, out = out, visibility = ["//visibility:private"])
        joined.append(out)
    return joined + [file for file in srcs if file not in files]
