# Keeps the files after the capture Jobs have gone.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: profctl-captures
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
