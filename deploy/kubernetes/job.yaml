# Four ranks, each a pod that serves profctl. The training image needs no change: the first
# container copies profctl in. Make the Secret first, as docs/guides/cluster.md shows.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    metadata:
      labels:
        app: train
    spec:
      subdomain: train # With the service, this names the pods train-0.train and so on.
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: copy-profctl
          image: profctl # Replace: where you pushed deploy/Containerfile's image.
          command: [cp, -R, /opt/profctl/., /mnt/profctl]
          volumeMounts:
            - name: profctl
              mountPath: /mnt/profctl
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      containers:
        - name: train
          image: your-training-image # Replace this, and the words after `--`.
          command: [/mnt/profctl/bin/profctl, run, --, python, train.py]
          env:
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: WORLD_SIZE
              value: "4" # As many as the completions.
            - name: MASTER_ADDR
              value: train-0.train
            - name: MASTER_PORT
              value: "29500"
            - name: HOME # These two since the image does not know this user.
              value: /tmp
            - name: USER
              value: train
            - name: PROFCTL_JOB
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/job-name']
            - name: PROFCTL_LISTEN
              value: 0.0.0.0 # "[::]" where pods have IPv6 addresses.
            - name: PROFCTL_TOKEN_FILE # Both ends derive mutual TLS from it, and never send it.
              value: /run/secrets/profctl/token
          ports:
            - name: profctl
              containerPort: 7470
          volumeMounts:
            - name: profctl
              mountPath: /mnt/profctl
              readOnly: true
            - name: token
              mountPath: /run/secrets/profctl
              readOnly: true
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      volumes:
        - name: profctl
          emptyDir: {}
        - name: token
          secret:
            secretName: profctl-token
            defaultMode: 0440
