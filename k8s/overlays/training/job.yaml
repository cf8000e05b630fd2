apiVersion: batch/v1
kind: Job
metadata:
  name: floorcast-train
spec:
  completionMode: Indexed
  # For more workers, raise both and lengthen the list in TF_CONFIG.
  completions: 2
  parallelism: 2
  # When one worker dies the others exit too, and all resume from the checkpoint.
  backoffLimit: 20
  podReplacementPolicy: Failed
  template:
    metadata:
      labels:
        app.kubernetes.io/name: floorcast
        app.kubernetes.io/component: train
    spec:
      restartPolicy: Never
      subdomain: floorcast-train
      containers:
        - name: train
          image: floorcast-full:0.3.0
          command: [floorcast, train]
          args:
            - /data/history
            - --auction=first
            - --out=/data/models
            - --config=/etc/floorcast/floorcast.toml
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": [
                "floorcast-train-0.floorcast-train:2222",
                "floorcast-train-1.floorcast-train:2222"]},
                "task": {"type": "worker", "index": $(INDEX)}}
          resources:
            requests: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/floorcast, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      serviceAccountName: floorcast
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: floorcast-data}}
        - {name: settings, configMap: {name: floorcast-settings}}
        - {name: scratch, emptyDir: {}}
---
# Gives each worker its name.
apiVersion: v1
kind: Service
metadata:
  name: floorcast-train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: floorcast
    app.kubernetes.io/component: train
---
# TensorFlow's port runs whatever it is sent, so only the other workers may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: floorcast-train
spec:
  podSelector: &workers
    matchLabels:
      app.kubernetes.io/name: floorcast
      app.kubernetes.io/component: train
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: *workers}]
      ports: [{port: 2222}]
  egress:
    - to: [{podSelector: *workers}]
      ports: [{port: 2222}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
