workspace(name = "profctl")

load("//bazel:deps.bzl", "profctl_dependencies")

profctl_dependencies()
