#include "server/grpc/builtins.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "profctl/v1/grpc_builtins.pb.h"

namespace profctl::server {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using Names = std::set<std::string_view>;

constexpr std::string_view kHealthService = "grpc.health.v1.Health";

Method HealthMethod(std::string_view path, Method::Kind kind, const Names& services) {
  const auto check = [kind, services](const v1::HealthRequest& request, Call& call) {
    const bool known = request.service().empty() || services.contains(request.service());
    if (!known && kind == Method::Kind::kUnary) return absl::NotFoundError("unknown service");
    v1::HealthResponse response;
    response.set_status(known ? v1::HealthResponse::STATUS_SERVING
                              : v1::HealthResponse::STATUS_SERVICE_UNKNOWN);
    return Answer(call, response);
  };
  return {path, kind, Parsing<v1::HealthRequest>(check), /*is_health_check=*/true};
}

// The file, and then all that it imports.
void AddFiles(const FileDescriptor& first, v1::ReflectionResponse::Files& files) {
  std::vector<const FileDescriptor*> found = {&first};
  for (size_t i = 0; i < found.size(); ++i) {
    const FileDescriptor& file = *found[i];
    google::protobuf::FileDescriptorProto described;
    file.CopyTo(&described);
    files.add_file_descriptor_proto(described.SerializeAsString());
    for (int n = 0; n < file.dependency_count(); ++n) {
      if (std::ranges::count(found, file.dependency(n)) == 0) found.push_back(file.dependency(n));
    }
  }
}

v1::ReflectionResponse Reflect(const v1::ReflectionRequest& request, const Names& services) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  v1::ReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file = nullptr;
  if (request.has_list_services()) {
    v1::ReflectionResponse::Services& listed = *response.mutable_services();
    for (const std::string_view name : services) {
      if (pool.FindServiceByName(name) != nullptr) listed.add_service()->set_name(name);
    }
  } else if (request.has_all_extension_numbers_of_type()) {  // No message here has extensions.
    response.mutable_extension_numbers()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else if (request.has_file_by_filename()) {
    file = pool.FindFileByName(request.file_by_filename());
  } else if (request.has_file_containing_symbol()) {
    file = pool.FindFileContainingSymbol(request.file_containing_symbol());
  }
  if (file != nullptr) AddFiles(*file, *response.mutable_files());
  if (response.answer_case() == v1::ReflectionResponse::ANSWER_NOT_SET) {
    response.mutable_error()->set_code(static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error()->set_message("not found");
  }
  return response;
}

}  // namespace

void AddBuiltins(std::vector<Method>& methods) {
  Names services = {kHealthService};
  for (const Method& method : methods) {
    services.insert(method.path.substr(1, method.path.rfind('/') - 1));
  }
  methods.push_back(HealthMethod("/grpc.health.v1.Health/Check", Method::Kind::kUnary, services));
  methods.push_back(
      HealthMethod("/grpc.health.v1.Health/Watch", Method::Kind::kUnending, services));
  const auto reflect = [services](const v1::ReflectionRequest& request, Call& call) {
    return Answer(call, Reflect(request, services));
  };
  for (const char* path : {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                           "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}) {
    methods.push_back({path, Method::Kind::kEachRequest, Parsing<v1::ReflectionRequest>(reflect)});
  }
}

}  // namespace profctl::server
