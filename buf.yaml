version: v2
modules:
  - path: protos
lint:
  # Its names are gRPC's.
  ignore: [protos/grpc]
  use:
    - STANDARD
  except:
    # Clients depend on the service being called Profiler.
    - SERVICE_SUFFIX
  ignore_only:
    # Dump streams the same messages as Profile, so that one client reads both.
    RPC_REQUEST_RESPONSE_UNIQUE: [protos/profctl/v1/profiler.proto]
    RPC_RESPONSE_STANDARD_NAME: [protos/profctl/v1/profiler.proto]
