apiVersion: apps/v1
kind: Deployment
metadata:
  name: floorcast
spec:
  # The autoscaler sets the replicas.
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: floorcast
      app.kubernetes.io/component: gateway
  # gRPC clients look a name up at most every 30 s by default. A faster update could replace every
  # replica that one of them knows.
  minReadySeconds: 35
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: gateway
          image: floorcast-slim:0.3.0
          command: [floorcast, serve]
          args: [--models=/data/models, --workers=1, --config=/etc/floorcast/floorcast.toml]
          # For one worker. A CPU limit would only add throttling to its latency.
          resources:
            requests: {cpu: "1", memory: 384Mi}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
          # Over plain HTTP, since the kubelet's gRPC probe cannot speak TLS.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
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
# Headless: the name resolves to every ready replica, and gRPC's round_robin calls each in turn.
# A virtual address would pin each long-lived connection to one replica.
apiVersion: v1
kind: Service
metadata:
  name: floorcast
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: floorcast
    app.kubernetes.io/component: gateway
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
