# Headless: the name `train` resolves to every pod, so `--workers train` means the whole job.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  # A rank that is stuck may not be ready, and is the one to look at.
  publishNotReadyAddresses: true
  selector:
    app: train
  ports:
    - name: profctl
      port: 7470
      targetPort: profctl
