# Watches the job for as long as it exists, and across its restarts. It finds the ranks through DNS,
# so it needs no rights in the cluster. ../prometheus has alert rules and a dashboard.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: profctl-watch
spec:
  replicas: 1
  strategy:
    type: Recreate # Two would alert twice.
  selector:
    matchLabels:
      app: profctl-watch
  template:
    metadata:
      labels:
        app: profctl-watch
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9470"
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: watch
          image: profctl # Replace: where you pushed deploy/Containerfile's image.
          args:
            - watch
            - --workers=train
            - --metrics=0.0.0.0:9470
            - --on-stall=5m
            - --max-disk=2GiB
            - --output=/mnt/captures
          ports:
            - name: metrics
              containerPort: 9470
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          env:
            - name: PROFCTL_TOKEN_FILE
              value: /run/secrets/profctl/token
          volumeMounts:
            - name: captures
              mountPath: /mnt/captures
            - name: token
              mountPath: /run/secrets/profctl
              readOnly: true
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      volumes:
        - name: captures
          persistentVolumeClaim:
            claimName: profctl-watch
        - name: token
          secret:
            secretName: profctl-token
            defaultMode: 0440
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: profctl-watch
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
