version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
  except:
    # Clients depend on the service being called Profiler.
    - SERVICE_SUFFIX
