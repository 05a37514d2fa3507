# Each `kubectl create -f` of this file takes one capture. The summary is in the pod's log. It finds
# the ranks through DNS, so it needs no rights in the cluster.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: profctl-capture-
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app: profctl-capture
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: capture
          image: profctl # Replace: where you pushed deploy/Containerfile's image.
          args:
            - capture
            - --workers=train
            - --duration=5
            - --timeout=20 # A network policy may take a moment to admit a new pod.
            - --output=/mnt/captures/$(POD_NAME).pctl
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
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
            claimName: profctl-captures
        - name: token
          secret:
            secretName: profctl-token
            defaultMode: 0440
