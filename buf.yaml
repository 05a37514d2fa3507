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
