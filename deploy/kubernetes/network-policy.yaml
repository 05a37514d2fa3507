# Once a policy selects a pod, whatever no policy allows is refused. Add a rule for anything else
# that must reach the ranks, such as a metrics scraper.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: train
spec:
  podSelector:
    matchLabels:
      app: train
  policyTypes: [Ingress]
  ingress:
    # The ranks reach each other on ports that they choose at run time.
    - from:
        - podSelector:
            matchLabels:
              app: train
    # Each worker in a pod takes the next free one of these ports.
    - from:
        - podSelector:
            matchLabels:
              app: profctl-capture
        - podSelector:
            matchLabels:
              app: profctl-watch
      ports:
        - protocol: TCP
          port: 7470
          endPort: 7981
